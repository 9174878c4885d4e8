"""Measure the share of a stage's time that one real-time stream takes."""

import math

_REMEMBERED = 60.0  # seconds of audio over which it is averaged
_LEAST_HEARD = 1.0  # seconds. Over less, opening a session would pass for the cost of listening


class Load:
    def __init__(self, speaks: bool) -> None:
        self._least = 0.0 if speaks else _LEAST_HEARD
        self._busy = self._audio = 0.0  # seconds, of which the older count for less
        self.share = 0.0
        """Zero until it is known."""

    def add(self, busy: float, audio: float) -> None:
        """A step took `busy` seconds to make or to hear so many seconds of `audio`."""
        kept = math.exp(-audio / _REMEMBERED)
        self._busy = kept * self._busy + busy
        self._audio = kept * self._audio + audio
        if self._audio > self._least:
            self.share = self._busy / self._audio
