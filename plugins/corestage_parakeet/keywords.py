"""Names and terms to favour, matched by their letters, so that any cut into pieces will do."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Self

from corestage_parakeet.vocabulary import Vocabulary
from corestage_runtime import Array
from corestage_stages import InvalidRequest, Request

_LONGEST_TEXT, _LONGEST_TERM = 20_000, 100  # characters
_UNCOMMON = 6  # letters, from which a word of a prompt counts even without a capital
_PER_LETTER, _MOST = 1.0, 8.0  # nats by which a term may be less likely than the best reading


class Keywords:
    def __init__(self, terms: Iterable[str], vocabulary: Vocabulary, boost: float = 1) -> None:
        self._boost = boost
        self.terms = {f" {form}" for term in terms for form in (term, term[0].upper() + term[1:])}
        """Each starts with a space, as the piece that starts a word does."""
        self._following: dict[str, set[int]] = defaultdict(set)
        longest = max(map(len, vocabulary.ids))
        for term in self.terms:
            for start in range(len(term)):
                for end in range(start + 1, min(start + longest, len(term)) + 1):
                    if (token := vocabulary.ids.get(term[start:end])) is not None:
                        self._following[term[:start]].add(token)

    @classmethod
    def of(cls, request: Request, vocabulary: Vocabulary) -> Self:
        listed, prompt = (_text(request, name) for name in ("keywords", "prompt"))
        terms = [" ".join(term.split()) for term in re.split(r"[,\n]", listed) if term.strip()]
        if any(len(term) > _LONGEST_TERM for term in terms):
            raise InvalidRequest(
                f"a keyword may have {_LONGEST_TERM} characters at most; put commas between them"
            )
        terms += [word for word in _uncommon_words(prompt) if f" {word}" not in vocabulary.ids]
        return cls(terms, vocabulary, request.number("boost", 1, 0, 4))

    def best_after(self, spelled: str, logits: Array) -> int | None:
        """The likeliest token that goes on with a term that starts with `spelled`, if any."""
        tokens = sorted(self._following.get(spelled, ()))
        return tokens[logits[tokens].argmax()] if tokens else None

    def allowance(self, letters: int = _LONGEST_TERM) -> float:
        """In nats. A longer term is less often matched by chance, so it may cost more."""
        return self._boost * min(_PER_LETTER * letters, _MOST)


def _uncommon_words(prompt: str) -> Iterator[str]:
    """Those that are long, have a capital, or stand alone in a list."""
    for part in prompt.split(","):
        for word in re.findall(r"\w+(?:['-]\w+)*", part):
            uncommon = len(word) >= _UNCOMMON or not word.islower() or word == part.strip()
            if uncommon and len(word) <= _LONGEST_TERM:
                yield word


def _text(request: Request, option: str) -> str:
    if len(text := request.options.get(option, "")) > _LONGEST_TEXT:
        raise InvalidRequest(f"{option} may have {_LONGEST_TEXT} characters at most")
    return unicodedata.normalize("NFKC", text).lstrip("\ufeff")
