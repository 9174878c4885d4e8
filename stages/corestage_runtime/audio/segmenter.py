"""Follow speech and pauses in a stream, and hold the audio of the utterance under way.

Where to cut is left to the caller: a recogniser wants full windows, and a conversation wants turns.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from corestage_runtime.audio.voice_activity import FRAME, VoiceActivity
from corestage_stages import Samples

SAMPLE_RATE = 16_000
PER_SECOND = SAMPLE_RATE / FRAME  # frames
_INAUDIBLE = 1e-4  # peak amplitude: -80 dBFS


@dataclass(frozen=True, kw_only=True)
class Sensitivity:
    starts: float
    """The probability of speech above which it begins."""
    goes_on: float
    """Likewise, once it has begun."""
    onset: int
    """Frames in a row that it takes to begin."""
    lead_in: int
    """Frames that are kept from before it begins."""
    any_sound: bool = False
    """Whatever is audible counts as speech."""


class Segmenter:
    """What it finds does not depend on the pieces that it is fed."""

    def __init__(self, sensitivity: Sensitivity, first: int = 0) -> None:
        self.sensitivity, self.activity = sensitivity, VoiceActivity()
        self.frames: list[Samples] = []
        self.odds: list[float] = []
        """For each of the frames, the probability of speech."""
        self.first = first
        """Where the frames start in the stream, in samples."""
        self.speaking = False
        self.pause = 0
        """While speaking, how many frames have come since the last one of speech."""
        self._onset = 0

    @property
    def end(self) -> int:
        """Where the frames end in the stream, in samples."""
        return self.first + len(self.frames) * FRAME

    def feed(self, samples: Samples) -> Iterator[None]:
        """Yields after each frame of an utterance."""
        for frame, odds in self.activity.feed(samples):
            self.add(frame, odds)
            if self.speaking:
                yield

    def add(self, frame: Samples, odds: float) -> None:
        """Take one frame that `activity` has judged."""
        how = self.sensitivity
        self.frames.append(frame)
        self.odds.append(odds)
        if how.any_sound:
            voiced = bool(np.abs(frame).max() > _INAUDIBLE)
        else:
            voiced = odds > (how.goes_on if self.speaking else how.starts)
        if self.speaking:
            self.pause = 0 if voiced else self.pause + 1
            return
        self._onset = self._onset + 1 if voiced else 0
        if self._onset < how.onset:
            self.drop(max(0, len(self.frames) - self._onset - how.lead_in))
        else:
            self.speaking, self.pause, self._onset = True, 0, 0

    def flush(self) -> None:
        """The input has ended. What is left of it becomes a short, silent frame."""
        if len(self.activity.spare):
            self.frames.append(self.activity.spare)
            self.odds.append(0)
            self.pause += 1

    def drop(self, count: int) -> None:
        """Let go of the first frames."""
        del self.frames[:count], self.odds[:count]
        self.first += count * FRAME

    def end_utterance(self) -> None:
        self.speaking = False
