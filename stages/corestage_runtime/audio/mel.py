"""Mel spectrograms."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from corestage_runtime.arrays import Array


def power_spectra(samples: Array, fft: int, hop: int, padding: int) -> Array:
    """[frames, fft / 2 + 1], through a Hann window, with `padding` reflected onto each end."""
    frames = sliding_window_view(np.pad(samples, padding, mode="reflect"), fft)[::hop]
    return power(frames)


def power(frames: Array) -> Array:
    """The power spectrum along the last axis, through a Hann window."""
    size = frames.shape[-1]
    window = (size * np.hanning(size + 1)[:-1]).astype(np.float32)
    spectra = np.fft.rfft(frames * window, norm="forward")  # unscaled, numpy detours via float64
    return np.asarray(spectra.real**2 + spectra.imag**2)


@cache
def mel_filters(bins: int, fft: int, sample_rate: int) -> Array:
    """[bins, fft / 2 + 1]: triangles of equal area on Slaney's scale, linear up to 1 kHz."""
    knee, growth = 15.0, np.log(6.4) / 27  # mels at 1 kHz; log-hertz per mel above it
    mels = np.linspace(0, knee + np.log(sample_rate / 2 / 1000) / growth, bins + 2)
    edges = np.where(mels < knee, mels / knee, np.exp(growth * (mels - knee))) * 1000
    hertz = np.fft.rfftfreq(fft, 1 / sample_rate)
    triangles = [
        np.interp(hertz, edges[i : i + 3], [0, 2 / (edges[i + 2] - edges[i]), 0])
        for i in range(bins)
    ]
    return np.array(triangles, np.float32)
