"""A user's own pronunciations. Each line of a lexicon is `word = respelling` or `word = /IPA/`."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import regex

from corestage.text import phonemes
from corestage.text.characters import composed, plain_characters
from corestage.text.traced import Traced
from corestage_stages import InvalidRequest

MAX_LEXICON_CHARACTERS = 500_000
_LONGEST_LINE = 300  # characters
_MOST_TOKENS = 16  # in one entry

_SEPARATOR = regex.compile(r"\s*=\s*|\s*\t\s*")
_CONTROL = regex.compile(r"[^\P{Cc}\t]")
_IPA = regex.compile(r"/.*/|\[.*\]|.*[ˈˌː].*")
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]"
_TOKEN = regex.compile(rf"(?V1) [\w--{_UNSPACED}]+ (?:['’]t\b)? | \S", regex.VERBOSE)

_Key = tuple[str, ...]


@dataclass(frozen=True)
class Lexicon:
    entries: dict[_Key, str] = field(default_factory=dict)
    longest: dict[str, int] = field(default_factory=dict)
    """By an entry's first token in lower case: the most tokens that such an entry has."""
    has_phonemes: bool = False

    @classmethod
    def parse(cls, text: str) -> "Lexicon":
        if len(text) > MAX_LEXICON_CHARACTERS:
            raise InvalidRequest(f"a lexicon may have {MAX_LEXICON_CHARACTERS} characters at most")
        entries: dict[_Key, str] = {}
        for number, line in enumerate(text.removeprefix("\ufeff").splitlines(), 1):
            if not line.strip() or line.lstrip().startswith("#"):
                continue
            try:
                key, said = _entry(line.strip())
                if entries.setdefault(key, said) != said:
                    raise ValueError("an earlier line says this word in another way")
            except ValueError as error:
                raise InvalidRequest(f"lexicon line {number}, {line[:60]!r}: {error}") from None
        shouted = {tuple(map(str.upper, key)): said for key, said in entries.items()}
        longest = {key[0].lower(): len(key) for key in sorted(entries, key=len)}
        return cls(shouted | entries, longest, any(map(phonemes.has_phonemes, entries.values())))

    def lookup(self, tokens: _Key) -> str | None:
        """An entry in lower case matches any case. One with capitals needs them."""
        return self.entries.get(tokens) or self.entries.get(tuple(map(str.lower, tokens)))


def read_lexicon(path: Path) -> str:
    """The text of a file, once it is known to be a lexicon."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            Lexicon.parse(text := file.read(MAX_LEXICON_CHARACTERS + 1))
    except OSError as error:
        raise InvalidRequest(f"cannot read {path}: {error.strerror}") from None
    except UnicodeError:
        raise InvalidRequest(f"{path} is not UTF-8 text; save it as that") from None
    except InvalidRequest as error:
        raise InvalidRequest(f"{path}: {error}") from None
    return text


def pronunciations(sentence: str, lexicons: list[Lexicon]) -> Iterator[tuple[int, int, str]]:
    """As edits. The longest entry wins, and then the earlier lexicon."""
    found = list(_TOKEN.finditer(sentence))
    tokens, done = _key(sentence), 0
    for first, token in enumerate(tokens):
        longest = max(lexicon.longest.get(token.lower(), 0) for lexicon in lexicons)
        for end in range(min(first + longest, len(tokens)), first, -1) if first >= done else ():
            answers = (lexicon.lookup(tokens[first:end]) for lexicon in lexicons)
            if said := next(filter(None, answers), None):
                yield found[first].start(), found[end - 1].end(), said
                done = end
                break


def _entry(line: str) -> tuple[_Key, str]:
    if len(line) > _LONGEST_LINE:
        raise ValueError(f"a line may have {_LONGEST_LINE} characters at most")
    if _CONTROL.search(line):
        raise ValueError("it has a control character")
    word, *rest = _SEPARATOR.split(line, maxsplit=1)
    key, said = _key(_plain(word)), "".join(rest)
    said = phonemes.hidden(said) if _IPA.fullmatch(said) else " ".join(_plain(said).split())
    if not key or not said:
        raise ValueError("write `word = respelling` or `word = /IPA/`")
    if len(key) > _MOST_TOKENS:
        raise ValueError(f"an entry may have {_MOST_TOKENS} words and marks at most")
    return key, said


def _key(text: str) -> _Key:
    return tuple(_TOKEN.findall(text.replace("’", "'")))


def _plain(text: str) -> str:
    return text if text.isascii() else composed(plain_characters(Traced.at(text))).text
