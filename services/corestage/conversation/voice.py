"""Tell from voice activity when the user takes the turn, and when they give it back."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from corestage_runtime.voice_activity import FRAME, VoiceActivity
from corestage_stages import Audio, Samples

RATE = 16_000
_PER_SECOND = RATE / FRAME
_STARTS, _GOES_ON = 0.5, 0.3  # probabilities of speech
# All in frames of 32 ms.
_ONSET = 3
_LEAD_IN = 12
_BREATH = 6  # a pause at which recognition starts, in case it turns out to be the end
_LONG = 250  # a stretch so long is closed at the next breath, and never recognised again
_LONGEST = 875


@dataclass(frozen=True)
class Began:
    pass


@dataclass(frozen=True)
class Stretch:
    """Speech to recognise. The next one includes and replaces it, unless it is `closed`."""

    audio: Audio
    start: float
    closed: bool


@dataclass(frozen=True)
class Ended:
    silence: float


Cue: TypeAlias = Began | Stretch | Ended


class TurnDetector:
    def __init__(self, silence: float) -> None:
        """A turn ends after so many seconds of `silence`."""
        self._silence = max(1, round(silence * _PER_SECOND))
        self._activity = VoiceActivity()
        self._frames: list[Samples] = []
        self._seen = 0  # frames
        self._speaking = False
        self._run = 0  # frames in a row: of silence while speaking, else of speech

    def feed(self, samples: Samples) -> Iterator[Cue]:
        for frame, odds in self._activity.feed(samples):
            self._frames.append(frame)
            self._seen += 1
            yield from self._follow(odds) if self._speaking else self._await_speech(odds)

    def flush(self) -> Iterator[Cue]:
        """The input has ended."""
        if self._speaking:
            if self._run < min(_BREATH, self._silence) and self._frames:
                yield self._stretch(closed=True)
            yield Ended(self._run / _PER_SECOND)

    def _await_speech(self, odds: float) -> Iterator[Cue]:
        del self._frames[: -_LEAD_IN - _ONSET]
        self._run = self._run + 1 if odds > _STARTS else 0
        if self._run == _ONSET:
            self._speaking, self._run = True, 0
            yield Began()

    def _follow(self, odds: float) -> Iterator[Cue]:
        self._run = 0 if odds > _GOES_ON else self._run + 1
        if self._run == min(_BREATH, self._silence) or len(self._frames) == _LONGEST:
            yield self._stretch(closed=len(self._frames) >= _LONG)
        if self._run == self._silence:
            del self._frames[: -self._run]
            self._speaking, self._run = False, 0
            yield Ended(self._silence / _PER_SECOND)

    def _stretch(self, closed: bool) -> Stretch:
        start = (self._seen - len(self._frames)) / _PER_SECOND
        audio = Audio(np.concatenate(self._frames), RATE)
        if closed:
            self._frames.clear()
        return Stretch(audio, start, closed)
