"""Something like speech, for work that must be done before any recording has come."""

import numpy as np

from corestage_runtime import Array
from corestage_stages import Samples
from corestage_whisper.features import SAMPLE_RATE

_FORMANTS = ((250, 850), (900, 2400), (2400, 3200))  # the range of each, in hertz
_BANDWIDTH = 90  # hertz


def babble(seconds: float = 2, peak: float = 0.15, noise: float = 1e-3, seed: int = 0) -> Samples:
    """A buzz through moving formants, in syllables, with hisses. `noise` is relative to `peak`."""
    rng = np.random.default_rng(seed)
    t = np.arange(round(seconds * SAMPLE_RATE)) / SAMPLE_RATE

    def wander(low: float, high: float, per_second: float) -> Array:
        turns = rng.uniform(low, high, int(seconds * per_second) + 2)
        return np.asarray(np.interp(t * per_second, np.arange(len(turns)), turns))

    pitch = rng.uniform(100, 200) * wander(0.8, 1.2, 3)
    phase = 2 * np.pi * np.cumsum(pitch) / SAMPLE_RATE
    formants = np.array([wander(low, high, 9) for low, high in _FORMANTS])
    voice = np.zeros(len(t))
    for harmonic in range(1, 33):
        gains = 1 / (1 + np.square((harmonic * pitch - formants) / _BANDWIDTH))
        voice += np.sin(harmonic * phase) * gains.sum(axis=0) / harmonic
    voice *= np.maximum(wander(-0.3, 1, 10), 0)
    hiss = np.diff(rng.normal(0, 0.04, len(t) + 1)) * np.maximum(wander(-2, 1, 12), 0)
    room = rng.normal(0, noise, len(t))
    return np.asarray(peak * (voice / np.abs(voice).max() + hiss + room), np.float32)
