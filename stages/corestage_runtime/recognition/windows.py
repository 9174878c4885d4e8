"""Cut a stream into windows of speech that end in pauses, and drop what lies between them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from corestage_runtime.arrays import Array
from corestage_runtime.audio.segmenter import PER_SECOND, SAMPLE_RATE, Segmenter, Sensitivity
from corestage_runtime.audio.voice_activity import FRAME
from corestage_stages import Samples

WINDOW = 30 * SAMPLE_RATE  # samples, at most
LONGEST = WINDOW // FRAME  # frames
LIVE_SEARCH = 94  # frames (3 s) at the end of a full live window, in which it is cut
_SEARCH = LONGEST // 3  # the same, when nothing in the window has been shown yet
_SPEECH = 0.25  # Silero's probability. Low, as a missed word is lost
_FEWEST = 3  # frames of speech that are worth decoding
_BRIEF = 8  # frames of speech (0.25 s) below which a breath or a click is as likely as a word
_MARGIN = 12  # frames (0.4 s) kept on either side of speech


@dataclass(frozen=True, eq=False)
class Window:
    """A stretch of the stream that has speech in it, and ends in a pause if it can."""

    FRAME: ClassVar[int] = FRAME
    """The samples in each frame of `speech`."""
    PER_SECOND: ClassVar[float] = PER_SECOND
    """The frames in a second."""
    MOST_SAMPLES: ClassVar[int] = WINDOW
    """Those of 30 s."""

    first: int
    """Its first sample in the stream."""
    samples: Samples
    """At 16 kHz, and none beyond 1 or -1."""
    speech: Array
    """For each frame of 32 ms, whether someone speaks."""

    @property
    def start(self) -> float:
        """Seconds from the start of the stream."""
        return self.first / SAMPLE_RATE

    @property
    def seconds(self) -> float:
        return len(self.samples) / SAMPLE_RATE

    @property
    def brief(self) -> bool:
        """It has so little speech that a breath or a click is as likely as a word."""
        return bool(self.speech.sum() < _BRIEF)

    def between(self, start: float, end: float) -> "Window":
        """A part, by seconds into the window, less any long silence before its speech."""
        first, last = round(start * PER_SECOND), math.ceil(end * PER_SECOND)
        first += max(0, int(np.append(self.speech[first:last], True).argmax()) - _MARGIN)
        return self.part(first, last)

    def part(self, first: int, last: int) -> "Window":
        """The frames from `first` up to `last`."""
        samples = self.samples[first * FRAME : last * FRAME]
        return Window(self.first + first * FRAME, samples, self.speech[first:last])


class Cutter:
    """Holds at most one window. Where it cuts does not depend on the pieces that it is fed."""

    def __init__(self, pause: float, *, live: bool, vad: bool) -> None:
        self._pause, self._live, self._vad = pause * PER_SECOND, live, vad
        self._stream = Segmenter(
            Sensitivity(
                starts=_SPEECH, goes_on=_SPEECH, onset=1, lead_in=_MARGIN, any_sound=not vad
            )
        )
        self._begun = False

    @property
    def seconds(self) -> float:
        """How much it holds."""
        return len(self._stream.frames) / PER_SECOND

    def feed(self, samples: Samples) -> Iterator[Window]:
        stream = self._stream
        if not self._begun:  # frames start at the first sound, so zeros in front change only times
            sound = np.trim_zeros(samples, "f")
            stream.first += len(samples) - len(sound)
            samples, self._begun = sound, bool(len(sound))
        for _ in stream.feed(samples):
            if stream.pause >= self._pause_needed():
                yield from self._cut(self._end_of_speech())
            elif len(stream.frames) == LONGEST:
                yield from self._cut(self._quietest())

    def flush(self) -> Iterator[Window]:
        """The input has ended."""
        self._stream.flush()
        if self._stream.speaking:
            yield from self._cut(self._end_of_speech())

    def so_far(self) -> Window | None:
        """The utterance that is under way."""
        return self._window(len(self._stream.frames)) if self._stream.speaking else None

    def _end_of_speech(self) -> int:
        return len(self._stream.frames) - max(0, self._stream.pause - _MARGIN)

    def _pause_needed(self) -> float:
        """A live speaker who runs on is cut at ever shorter pauses."""
        return (
            float(np.interp(self.seconds, [12, 24], [self._pause, min(self._pause, 3)]))
            if self._live
            else self._pause
        )

    def _quietest(self) -> int:
        """The middle of the longest pause near the end, or failing that, of the softest moment."""
        search = LIVE_SEARCH if self._live else _SEARCH
        power = np.square(self._stream.frames[-search:]).mean(axis=1)
        activity = np.array(self._stream.odds[-search:]) + 0.3 * np.sqrt(
            power / (power.max() + 1e-12)
        )
        kernel = np.hanning(2 * _MARGIN + 1)
        return LONGEST - search + _MARGIN + int(np.convolve(activity, kernel, "valid").argmin())

    def _window(self, count: int) -> Window | None:
        speech = np.array(self._stream.odds[:count]) > _SPEECH
        if self._vad and speech.sum() < _FEWEST:
            return None
        samples = np.concatenate(self._stream.frames[:count])
        return Window(self._stream.first, samples / max(1, np.abs(samples).max()), speech)

    def _cut(self, count: int) -> Iterator[Window]:
        window = self._window(count)
        self._stream.drop(count)
        if self._stream.pause >= len(self._stream.frames):
            self._stream.end_utterance()
        if window:
            yield window
