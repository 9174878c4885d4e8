"""Go through a sentence from left to right, and let the first rule that fits read each token."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import regex

from corestage.text.reading.language import Language
from corestage.text.reading.languages import language_for
from corestage.text.reading.rule import Found, Say
from corestage.text.reading.rules import RULES

REACH = 400
"""How many characters a rule sees on either side. This makes the time linear in the length."""

_TOKEN = regex.compile(r"(?P<number>[0-9]+)|(?P<word>\p{L}[\p{L}\p{M}]*)|(?P<sign>[^\s,;!?]|!=)")
# Each stands for one character, so that offsets stay true.
_PLAIN = str.maketrans("\u00a0\u2009\u202f\n\t’‐‑⁄μ\u2126", "     '--/µΩ")
_STANDS_APART = regex.compile(r"(?!\p{Hangul})[\p{L}\p{N}(\[]")  # Korean particles do not
_JOINS_NEXT_WORD = " \n\t\u00a0([{\"'“‘„«»¿¡-‐‑–—/"


@dataclass(frozen=True)
class Reading:
    """Say `words` in place of `text[start:end]`. They carry any space that they need."""

    start: int
    end: int
    words: str


def readings(text: str, language: str) -> list[Reading]:
    """What to say differently in one sentence, in order and without overlaps."""
    known = language_for(language)
    if known is None:
        return []
    found: list[Reading] = []
    for start, end, words in _scan(text.translate(_PLAIN), known):
        touching = found and found[-1].end == start
        left = found[-1].words[-1:] if touching else text[start - 1 : start]
        if words != text[start:end]:
            found.append(Reading(start, end, _fitted(words, left, text[end : end + 1], known)))
    return found


def read(text: str, language: str) -> str:
    """The sentence with its readings in place."""
    pieces: list[str] = []
    position = 0
    for reading in readings(text, language):
        pieces += text[position : reading.start], reading.words
        position = reading.end
    return "".join(pieces) + text[position:]


def _scan(text: str, language: Language) -> Iterator[tuple[int, int, str]]:
    position, last_end = 0, -2
    while token := _TOKEN.search(text, position):
        start, position = token.span()
        if _is_plain_word(token[0], text[position : position + 1], language):
            continue
        offset = max(0, start - REACH)
        window = text[offset : start + REACH]
        after_reading = start == last_end or (start == last_end + 1 and text[last_end] == " ")
        for pattern, say in _rules(language, token.lastgroup):
            match = pattern.match(window, start - offset)
            if match and (words := say(Found(match, language, after_reading))) is not None:
                position = last_end = offset + match.end()
                ends_sentence = position == len(text) and match[0].endswith(".")
                yield start, position - ends_sentence, words
                break


def _is_plain_word(token: str, following: str, language: Language) -> bool:
    """Most words are, and no rule need look at them."""
    plain = len(token) > 3 and token.islower() and following in (" ", ",")
    return plain and token not in language.abbreviations


@cache
def _rules(language: Language, kind: str) -> list[tuple[regex.Pattern[str], Say]]:
    rules = (rule for rule in RULES[kind] if not rule.only or language.code in rule.only)
    return [(language.pattern(rule.pattern), rule.say) for rule in rules]


def _fitted(words: str, left: str, right: str, language: Language) -> str:
    """The words, apart from the characters on their left and right."""
    if not language.spaced:
        return words
    words = language.finished(words, right)
    if words[:1].isalnum() and left not in _JOINS_NEXT_WORD:
        words = " " + words
    if _STANDS_APART.match(right) and not words.endswith((" ", "-")):
        words += " "
    return words
