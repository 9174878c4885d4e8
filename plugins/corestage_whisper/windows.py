"""Cut a stream into windows of speech that end in pauses, and drop what lies between them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from corestage_runtime.arrays import Array
from corestage_runtime.voice_activity import FRAME, VoiceActivity
from corestage_stages import Samples
from corestage_whisper.features import SAMPLE_RATE, WINDOW

PER_SECOND = SAMPLE_RATE / FRAME  # frames
LONGEST = WINDOW // FRAME  # frames
LIVE_SEARCH = 94  # frames (3 s) at the end of a full live window, in which it is cut
_SEARCH = LONGEST // 3  # the same, when nothing in the window has been shown yet
_SPEECH = 0.25  # Silero's probability. Low, as Whisper has its own check and a missed word is lost
_FEWEST = 3  # frames of speech that are worth decoding
_BRIEF = 8  # frames of speech (0.25 s) below which a breath or a click is as likely as a word
_MARGIN = 12  # frames (0.4 s) kept on either side of speech
_INAUDIBLE = 1e-4  # peak amplitude: -80 dBFS


@dataclass(frozen=True, eq=False)
class Window:
    first: int
    """Its first sample in the stream."""
    samples: Samples
    speech: Array
    """For each frame, whether someone speaks."""

    @property
    def start(self) -> float:
        return self.first / SAMPLE_RATE

    @property
    def seconds(self) -> float:
        return len(self.samples) / SAMPLE_RATE

    @property
    def brief(self) -> bool:
        return bool(self.speech.sum() < _BRIEF)

    def between(self, start: float, end: float) -> "Window":
        """A part, by seconds into the window, less any long silence before its speech."""
        first, last = round(start * PER_SECOND), math.ceil(end * PER_SECOND)
        first += max(0, int(np.append(self.speech[first:last], True).argmax()) - _MARGIN)
        samples = self.samples[first * FRAME : last * FRAME]
        return Window(self.first + first * FRAME, samples, self.speech[first:last])


class Cutter:
    """Holds at most one window. Where it cuts does not depend on the pieces that it is fed."""

    def __init__(self, pause: float, *, live: bool, vad: bool) -> None:
        self._pause, self._live, self._vad = pause * PER_SECOND, live, vad
        self._detector = VoiceActivity()
        self._frames: list[Samples] = []
        self._odds: list[float] = []
        self._first = 0  # where `_frames` starts in the stream, in samples
        self._begun = False
        self._voiced = 0  # how many of them there are up to the last that is kept for its sound

    @property
    def seconds(self) -> float:
        """How much it holds."""
        return len(self._frames) / PER_SECOND

    def feed(self, samples: Samples) -> Iterator[Window]:
        if not self._begun:  # frames start at the first sound, so zeros in front change only times
            sound = np.trim_zeros(samples, "f")
            self._first, self._begun = self._first + len(samples) - len(sound), bool(len(sound))
            samples = sound
        for frame, odds in self._detector.feed(samples):
            self._frames.append(frame)
            self._odds.append(odds)
            held = len(self._frames)
            if self._wanted(frame, odds):
                self._voiced = held
            if not self._voiced:
                self._drop(max(0, held - _MARGIN))
            elif held - self._voiced >= self._pause_needed():
                yield from self._cut(min(held, self._voiced + _MARGIN))
            elif held == LONGEST:
                yield from self._cut(self._quietest())

    def flush(self) -> Iterator[Window]:
        """The input has ended."""
        if len(self._detector.spare):
            self._frames.append(self._detector.spare)
            self._odds.append(0)
        if self._voiced:
            yield from self._cut(min(len(self._frames), self._voiced + _MARGIN))

    def so_far(self) -> Window | None:
        """The utterance that is under way."""
        return self._window(len(self._frames)) if self._voiced else None

    def _wanted(self, frame: Samples, odds: float) -> bool:
        return odds > _SPEECH if self._vad else bool(np.abs(frame).max() > _INAUDIBLE)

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
        power = np.square(self._frames[-search:]).mean(axis=1)
        activity = np.array(self._odds[-search:]) + 0.3 * np.sqrt(power / (power.max() + 1e-12))
        kernel = np.hanning(2 * _MARGIN + 1)
        return LONGEST - search + _MARGIN + int(np.convolve(activity, kernel, "valid").argmin())

    def _window(self, count: int) -> Window | None:
        speech = np.array(self._odds[:count]) > _SPEECH
        if self._vad and speech.sum() < _FEWEST:
            return None
        samples = np.concatenate(self._frames[:count])
        return Window(self._first, samples / max(1, np.abs(samples).max()), speech)

    def _cut(self, count: int) -> Iterator[Window]:
        window = self._window(count)
        self._drop(count)
        if window:
            yield window

    def _drop(self, count: int) -> None:
        del self._frames[:count], self._odds[:count]
        self._first, self._voiced = self._first + count * FRAME, max(0, self._voiced - count)
