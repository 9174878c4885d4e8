"""A book as a list of blocks, whatever kind of file it came from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

import regex

from corestage_stages import InvalidRequest

MAX_BYTES = 64 << 20  # of a book's text, once it is unpacked

_INSTRUCTION = regex.compile(r"<(?=[A-Za-z/!?|])|\[(?=\[|(?i:pause))")


class Kind(Enum):
    PARAGRAPH = auto()
    HEADING = auto()
    SCENE_BREAK = auto()


@dataclass(frozen=True)
class Block:
    text: str
    start: int
    """In characters of the file. In an EPUB, of all the blocks' texts with a line for each."""
    kind: Kind = Kind.PARAGRAPH
    level: int = 0
    """Of a heading, from 1."""
    chapter: str = ""
    """The title of the chapter that starts here."""


@dataclass(frozen=True)
class Book:
    blocks: Sequence[Block]
    title: str = ""
    author: str = ""


def too_large() -> InvalidRequest:
    return InvalidRequest(f"a book may have {MAX_BYTES >> 20} MiB of text at most; split it")


def decoded(data: bytes, what: str) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeError as error:
        raise InvalidRequest(f"{what} is not UTF-8 text ({error}); save it as UTF-8") from None


def literal(text: str) -> str:
    """Of the same length, and with nothing that would be taken for a tag, a pause or phonemes."""
    return _INSTRUCTION.sub(lambda mark: "＜" if mark[0] == "<" else "(", text)


def with_chapters(blocks: Sequence[Block]) -> list[Block]:
    """Headings of the two highest levels start chapters. A lone one above those does too."""
    levels = [block.level for block in blocks if block.level]
    ranks = sorted(set(levels))
    chosen = ranks[: 3 if ranks and levels.count(ranks[0]) == 1 else 2]
    return [
        replace(block, chapter=block.chapter if block.level in chosen else "") for block in blocks
    ]
