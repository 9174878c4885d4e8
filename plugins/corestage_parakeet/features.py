"""NeMo's log-mel spectrogram."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from corestage_runtime import Array, mel_filters
from corestage_stages import Samples

SAMPLE_RATE = 16_000
HOP = 160  # samples: 10 ms
_FFT, _SPAN = 512, 400  # samples, of which the window covers 25 ms
_PREEMPHASIS = 0.97
_FLOOR = 2.0**-24  # of power


def log_mel(samples: Samples, bins: int) -> Array:
    """[hops, bins], each bin with mean 0 and deviation 1. That takes two hops at least."""
    emphasised = np.append(samples[:1], samples[1:] - _PREEMPHASIS * samples[:-1])
    frames = sliding_window_view(np.pad(emphasised, _SPAN // 2), _SPAN)[::HOP][:-1]
    window = (_FFT * np.hanning(_SPAN)).astype(np.float32)
    spectra = np.fft.rfft(frames * window, _FFT, norm="forward")  # unscaled would use float64
    power = spectra.real**2 + spectra.imag**2
    logs = np.log(power @ mel_filters(bins, _FFT, SAMPLE_RATE).T + _FLOOR, dtype=np.float64)
    return np.asarray((logs - logs.mean(axis=0)) / (logs.std(axis=0, ddof=1) + 1e-5), np.float32)
