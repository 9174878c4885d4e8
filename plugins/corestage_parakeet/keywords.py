"""Favour names and terms: the tokens that start one, and more so those that go on with one.

Terms are matched by their letters, so it does not matter into which pieces the model cuts them.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Self

from corestage_parakeet.vocabulary import Vocabulary
from corestage_runtime.arrays import Array
from corestage_stages import InvalidRequest, Request

_LONGEST_TEXT, _LONGEST_TERM = 20_000, 100  # characters
_UNCOMMON = 6  # letters, from which a word of a prompt counts even without a capital
_PER_LETTER, _MOST = 1.0, 6.0  # added to a logit


class Keywords:
    def __init__(self, terms: Iterable[str], vocabulary: Vocabulary, boost: float = 1) -> None:
        self._bonuses: dict[str, dict[int, float]] = defaultdict(dict)
        """For each start of a term, what is added to the tokens that can follow it."""
        longest = max(map(len, vocabulary.ids))
        for term in {f" {form}" for t in terms for form in (t, t[0].upper() + t[1:])}:
            for start in range(len(term)):
                for end in range(start + 1, min(start + longest, len(term)) + 1):
                    if (token := vocabulary.ids.get(term[start:end])) is not None:
                        bonus = boost * min(_PER_LETTER * (end - 1), _MOST)
                        self._bonuses[term[:start]][token] = bonus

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

    def favour(self, logits: Array, text: str) -> Array:
        """The logits of the token that follows `text`, with their bonuses."""
        if not self._bonuses:
            return logits
        favoured, recent = logits.copy(), text[-_LONGEST_TERM:]
        starts = [space.start() for space in re.finditer(" ", recent)]
        for start in (len(recent), *reversed(starts)):  # the longest match counts
            if bonuses := self._bonuses.get(recent[start:]):
                tokens = list(bonuses)
                favoured[tokens] = logits[tokens] + list(bonuses.values())
        return favoured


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
