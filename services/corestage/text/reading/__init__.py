"""Numbers, symbols and abbreviations, in the words that a person would say."""

import re
from dataclasses import dataclass

_INTEGER = re.compile(r"(?<![\w.,:/$£€-])[1-9][0-9]{0,2}(?![\w%°/:-]|[.,][0-9])")


@dataclass(frozen=True)
class Reading:
    """Say `words` in place of `text[start:end]`."""

    start: int
    end: int
    words: str


def readings(text: str, language: str) -> list[Reading]:
    """What to say differently in one sentence, in order and without overlaps."""
    from num2words import num2words

    base = language[:2].lower()
    if base not in ("en", "de", "fr", "es"):
        return []
    return [Reading(*m.span(), num2words(int(m[0]), lang=base)) for m in _INTEGER.finditer(text)]


def read(text: str, language: str) -> str:
    """The sentence with its readings in place."""
    for reading in reversed(readings(text, language)):
        text = text[: reading.start] + reading.words + text[reading.end :]
    return text


def say_as(text: str, kind: str, language: str, format: str = "") -> str:
    """The words for SSML's `say-as`. A kind that is unknown is read as ordinary text."""
    return read(" ".join(text) if kind in ("characters", "spell-out", "digits") else text, language)
