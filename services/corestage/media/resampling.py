"""Bring a stream of audio to one sample rate."""

import numpy as np
import soxr

from corestage_stages import Audio, Samples


class Resampler:
    def __init__(self, rate: int) -> None:
        self._rate = self._source = rate
        self._stream: soxr.ResampleStream | None = None

    def feed(self, audio: Audio) -> Samples:
        """The filter holds back a few samples. A change of rate starts a new one."""
        if audio.sample_rate != self._source:
            tail = self.flush()
            if audio.sample_rate != self._rate:
                self._source = audio.sample_rate
                self._stream = soxr.ResampleStream(self._source, self._rate, 1)
            return np.concatenate([tail, self.feed(audio)])
        return self._stream.resample_chunk(audio.samples) if self._stream else audio.samples

    def flush(self) -> Samples:
        """What was held back."""
        stream, nothing = self._stream, np.zeros(0, np.float32)
        self._stream, self._source = None, self._rate
        return stream.resample_chunk(nothing, last=True) if stream else nothing
