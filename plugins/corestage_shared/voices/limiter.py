"""Apply a gain to streamed speech, turning it down smoothly around peaks that would clip."""

import numpy as np
from numpy.typing import NDArray

from corestage_stages import Samples

CEILING = 31 / 32  # exact in float32, so rounding cannot pass it

_LOOK_AHEAD_SECONDS = 0.004
_RELEASE_SECONDS = 0.2  # from silence back to the full level
# Reductions are integers, from 0 to this for silence, so that sums do not depend on the chunks.
_FULL = 2**24


class PeakLimiter:
    """One stream's state. The output is the same however the input is cut."""

    def __init__(self, sample_rate: int) -> None:
        self._ahead = round(_LOOK_AHEAD_SECONDS * sample_rate)
        self._release = round(_FULL / (_RELEASE_SECONDS * sample_rate))  # per sample
        self._reset()

    def process(self, samples: Samples, gain: float, last: bool = False) -> Samples:
        """`samples * gain`, but for the final 4 ms, which wait for more or for the `last` chunk.

        At a gain of exactly 1 the samples pass untouched, and none wait.
        """
        if gain == 1:
            return np.concatenate([self.flush(), samples]) if len(self._held) else samples
        limited = self._push(samples.astype(np.float64) * gain)
        return np.concatenate([limited, self.flush()]) if last else limited

    def flush(self) -> Samples:
        """End the utterance, and give the samples that were waiting."""
        rest = self._push(np.zeros(self._ahead))
        self._reset()
        return rest

    def _reset(self) -> None:
        self._held = np.zeros(0)
        self._reductions = np.zeros(2 * self._ahead, np.int64)  # of the latest samples

    def _push(self, loud: NDArray[np.float64]) -> Samples:
        waiting = np.concatenate([self._held, loud])
        ready = max(0, len(waiting) - self._ahead)
        self._held = waiting[ready:]
        if not self._reductions.any() and np.abs(loud).max(initial=0) <= CEILING:
            return waiting[:ready].astype(np.float32)
        shares = self._shares(loud)
        return np.asarray(waiting[:ready] * shares[len(shares) - ready :], np.float32)

    def _shares(self, loud: NDArray[np.float64]) -> NDArray[np.float64]:
        """How much of each sample to keep. They lag `_ahead` samples behind `loud`."""
        needed = np.ceil(_FULL * (1 - CEILING / np.fmax(np.abs(loud), CEILING))).astype(np.int64)
        # A reduction fades by `_release` a sample, unless a later peak needs more.
        faded = self._release * np.arange(1, len(loud) + 1)
        fading = np.maximum(np.maximum.accumulate(needed + faded), self._reductions[-1]) - faded
        reductions = np.concatenate([self._reductions, fading])
        self._reductions = reductions[-2 * self._ahead :]

        # Every maximum in a sample's mean covers that sample, so the mean is reduction enough.
        width = self._ahead + 1
        totals = np.concatenate([[0], np.cumsum(_sliding_max(reductions, width))])
        sums: NDArray[np.int64] = totals[width:] - totals[:-width]
        return 1 - sums / (width * _FULL)


def _sliding_max(values: NDArray[np.int64], width: int) -> NDArray[np.int64]:
    """Of each run of `width` values, by doubling the runs."""
    covered = 1
    while covered < width:
        shift = min(covered, width - covered)
        values = np.maximum(values[:-shift], values[shift:])
        covered += shift
    return values
