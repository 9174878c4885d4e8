"""Kaldi's filterbank features, on which speaker models are trained."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from corestage_runtime import Array
from corestage_stages import Samples

SAMPLE_RATE = 16_000
BINS = 80
HOP = SAMPLE_RATE // 100
_FRAME = SAMPLE_RATE // 40
_FFT = 512
_LOWEST = 20  # Hz
_PRE_EMPHASIS = 0.97


def filterbank(samples: Samples) -> Array:
    """[frames, BINS] of log energy, less each bin's mean."""
    frames = sliding_window_view(samples, _FRAME)[::HOP]
    frames = frames - frames.mean(axis=1, keepdims=True)
    frames -= _PRE_EMPHASIS * np.concatenate([frames[:, :1], frames[:, :-1]], axis=1)
    spectra = np.fft.rfft(frames * np.hanning(_FRAME) ** 0.85, _FFT)  # Povey's window
    # Not `@`: several threads call this at once, and BLAS would start its own beside them.
    energy = np.einsum("tf,bf->tb", spectra.real**2 + spectra.imag**2, _filters())
    logs = np.log(np.maximum(energy, np.finfo(np.float32).eps))
    return np.asarray(logs - logs.mean(axis=0), np.float32)


@cache
def _filters() -> Array:
    """[BINS, _FFT / 2 + 1]: triangles of equal height and width on the mel scale."""
    mels = np.log1p(np.fft.rfftfreq(_FFT, 1 / SAMPLE_RATE) / 700)
    edges, width = np.linspace(np.log1p(_LOWEST / 700), mels[-1], BINS + 2, retstep=True)
    return np.asarray(np.maximum(0, 1 - np.abs(mels - edges[1:-1, None]) / width))
