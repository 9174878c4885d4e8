"""The Roman numerals of headings, which a model would spell out."""

from collections.abc import Sequence

import regex

from corestage.narration.book import Block
from corestage.text.reading import roman_value

PARTS = "book|part|volume|act|buch|teil|band|livre|partie|tome|libro|parte"
CHAPTERS = "chapter|letter|canto|stave|scene|section|kapitel|chapitre|cap[ií]tulo|capitolo"
ROMAN = r"(?=[IVXLC])C{0,3}(?:XC|XL|L?X{0,3})(?:IX|IV|V?I{0,3})(?<=[IVXLC])"

_NAMED = regex.compile(rf"(?i:{PARTS}|{CHAPTERS})\s+\K{ROMAN}\b")
_BARE = regex.compile(rf"{ROMAN}(?=\s*(?:$|[.:—–]))")


def value(numeral: str) -> int:
    return int(numeral) if numeral.isdecimal() else roman_value(numeral)


def heading_numerals(blocks: Sequence[Block]) -> dict[Block, regex.Match[str]]:
    """A lone "I" or "C." is taken for a number only in a book that also has a "II"."""
    headings = [block for block in blocks if block.level]
    named = {block: found for block in headings if (found := _NAMED.match(block.text))}
    bare = {block: found for block in headings if (found := _BARE.match(block.text))}
    return named | bare if any(found[0] == "II" for found in bare.values()) else named
