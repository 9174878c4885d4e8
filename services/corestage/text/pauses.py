"""How long to be silent: where the text asks for it, and where its layout does."""

from dataclasses import dataclass

import regex

from corestage.text.markup import HEADING, RULE
from corestage_stages import InvalidRequest, Request

LONGEST_PAUSE = 60.0  # seconds
PAUSE_OPTIONS = {"paragraph_pause": 0.5, "heading_pause": 1.0, "scene_pause": 1.5}
STRENGTHS = {"none": 0, "x-weak": 0.1, "weak": 0.2, "medium": 0.5, "strong": 1, "x-strong": 1.5}

_DURATION = regex.compile(r"\s*(\d+(?:[.,]\d*)?|\.\d+)\s*(ms|s|sec|seconds?|)\s*", regex.I)
_UNDERLINED = regex.compile(r"\S[ \t\r]*\n[ \t]*(?:={3,}|-{3,})\s*\Z")
_SCENE_BREAK = regex.compile(rf"\s*(?:{RULE}|[#⁂❦§])\s*")


def parse_pause(written: str) -> float:
    """In seconds."""
    if not (found := _DURATION.fullmatch(written)):
        raise InvalidRequest(f"a pause is written like 2s or 500ms, not {written[:40]!r}")
    seconds = float(found[1].replace(",", ".")) / (1000 if found[2].lower() == "ms" else 1)
    if seconds > LONGEST_PAUSE:
        raise InvalidRequest(f"a pause may last {LONGEST_PAUSE:g} s at most, not {written[:40]}")
    return seconds


@dataclass(frozen=True)
class Pause:
    seconds: float = 0
    written: bool = False
    """The text asked for it by name."""


class Pacing:
    """Follows the text's pieces, to tell the pause that is due before each that has words."""

    def __init__(self, request: Request) -> None:
        self._paragraph, self._heading, self._scene = (
            request.number(option, default, 0, LONGEST_PAUSE)
            for option, default in PAUSE_OPTIONS.items()
        )
        self._layout = 0.0
        self._written: float | None = None
        self._begun = self._in_heading = False
        self._line_breaks = 1  # since the last visible character

    @property
    def at_line_start(self) -> bool:
        return self._line_breaks > 0

    def add(self, seconds: float) -> None:
        self._written = (self._written or 0) + seconds

    def before(self, piece: str, has_words: bool) -> Pause:
        """`piece` is as it was written, with its marks and the white space after it."""
        opens_heading = self.at_line_start and HEADING.match(piece)
        if opens_heading or _UNDERLINED.search(piece):
            self._in_heading = True
            self._lengthen(self._heading)
        elif self.at_line_start and _SCENE_BREAK.fullmatch(piece):
            self._lengthen(self._scene)
        pause = self._take() if has_words else Pause()

        visible = piece.rstrip()
        self._line_breaks = piece.count("\n", len(visible)) + (0 if visible else self._line_breaks)
        if self._line_breaks and self._in_heading:
            self._in_heading = False
            self._lengthen(self._heading)
        if self._line_breaks > 1:
            self._lengthen(self._paragraph)
        return pause

    def at_end(self) -> Pause:
        self._layout = 0
        return self._take()

    def _lengthen(self, seconds: float) -> None:
        self._layout = max(self._layout, seconds)

    def _take(self) -> Pause:
        """Written pauses add up, and replace the layout's. That has none before the first word."""
        if self._written is not None:
            pause = Pause(self._written, written=True)
        else:
            pause = Pause(self._layout if self._begun else 0)
        self._layout, self._written, self._begun = 0, None, True
        return pause
