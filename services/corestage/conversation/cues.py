"""What a `Listener` tells of the user's turn. Times are seconds since the input began."""

import asyncio
from dataclasses import dataclass
from typing import TypeAlias

from corestage_stages import CorestageError, Segment


@dataclass(frozen=True)
class Began:
    """The user has taken the turn, so any reply must stop."""

    start: float


@dataclass(frozen=True)
class Paused:
    """If the user says no more, these are the turn's words."""

    words: Segment


@dataclass(frozen=True)
class Resumed:
    """Speech went on after `Paused`."""


@dataclass(frozen=True)
class Ended:
    end: float
    silence: float
    """The seconds of it after which the turn was judged over."""
    words: asyncio.Task[Segment | CorestageError]
    """Their text may be empty."""


Cue: TypeAlias = Began | Paused | Resumed | Ended
