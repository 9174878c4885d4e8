"""Tell from voice activity when the user takes the turn, and when they give it back."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from corestage_runtime.audio.segmenter import PER_SECOND, SAMPLE_RATE, Segmenter, Sensitivity
from corestage_stages import Audio, Samples

_SENSITIVITY = Sensitivity(starts=0.5, goes_on=0.3, onset=3, lead_in=12)
# All in frames of 32 ms.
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
        self._silence = max(1, round(silence * PER_SECOND))
        self._breath = min(_BREATH, self._silence)
        self._stream = Segmenter(_SENSITIVITY)

    def feed(self, samples: Samples) -> list[Cue]:
        stream = self._stream
        cues: list[Cue] = []
        for begins in stream.feed(samples):
            if begins:
                cues.append(Began())
            if stream.pause == self._breath or len(stream.frames) == _LONGEST:
                cues.append(self._stretch(closed=len(stream.frames) >= _LONG))
            if stream.pause == self._silence:
                stream.drop(max(0, len(stream.frames) - stream.pause))
                stream.end_utterance()
                cues.append(Ended(self._silence / PER_SECOND))
        return cues

    def flush(self) -> Iterator[Cue]:
        """The input has ended."""
        stream = self._stream
        if stream.speaking:
            if stream.pause < self._breath and stream.frames:
                yield self._stretch(closed=True)
            yield Ended(stream.pause / PER_SECOND)

    def _stretch(self, closed: bool) -> Stretch:
        stream = self._stream
        audio, start = Audio(np.concatenate(stream.frames), SAMPLE_RATE), stream.first / SAMPLE_RATE
        if closed:
            stream.drop(len(stream.frames))
        return Stretch(audio, start, closed)
