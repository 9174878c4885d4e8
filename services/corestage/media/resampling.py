"""Bring a stream of audio to one sample rate, with little delay.

soxr's own stream works in blocks, which hold back up to 40 ms, and 115 ms of telephone audio.
So each piece is resampled afresh, with enough of the sound on either side of it.
"""

import math

import numpy as np
import soxr

from corestage_stages import Audio, Samples

_REACH = 100  # samples at the lower rate, past which the filter has no audible weight


class Resampler:
    def __init__(self, rate: int) -> None:
        self._rate = self._source = rate
        self._held = np.zeros(0, np.float32)
        self._given = 0  # of the samples that `_held` makes

    def feed(self, audio: Audio) -> Samples:
        """The filter holds back a few samples. A change of rate starts a new one."""
        if audio.sample_rate != self._source:
            tail, self._source = self.flush(), audio.sample_rate
            return np.concatenate([tail, self.feed(audio)])
        if self._source == self._rate:
            return audio.samples
        self._held = np.concatenate([self._held, audio.samples])
        reach = math.ceil(_REACH * max(1, self._rate / self._source))
        samples = self._resampled()[self._given : -reach]
        self._given += len(samples)
        periods = math.gcd(self._rate, self._source)  # a second has so many in which both are whole
        spent = max(0, self._given - reach) * periods // self._rate
        self._held = self._held[spent * self._source // periods :]
        self._given -= spent * self._rate // periods
        return samples

    def flush(self) -> Samples:
        """What was held back."""
        tail = self._resampled()[self._given :]
        self._held, self._given = self._held[:0], 0
        return tail

    def _resampled(self) -> Samples:
        return np.asarray(soxr.resample(self._held, self._source, self._rate))
