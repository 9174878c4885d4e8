"""Whisper's log-mel spectrogram, computed only as far as the encoder will look."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from corestage_runtime.network import Array
from corestage_stages import Samples

SAMPLE_RATE = 16_000
FFT = 400  # samples: 25 ms
HOP = 160  # samples: 10 ms
POSITION = 2 * HOP  # samples per encoder position: its second convolution has stride 2
WINDOW = 30 * SAMPLE_RATE  # samples
POSITIONS = WINDOW // POSITION
_RANGE = 8.0  # decades of power kept below the loudest bin


def log_mel(samples: Samples, bins: int, positions: int = POSITIONS) -> Array:
    """[bins, 2 * positions]: the start of the spectrogram of `samples` padded to the window."""
    padded = np.pad(samples, (0, positions * POSITION - len(samples)))
    frames = sliding_window_view(np.pad(padded, FFT // 2, mode="reflect"), FFT)[:-1:HOP]
    spectrum = np.fft.rfft(frames * np.hanning(FFT + 1)[:-1].astype(np.float32))
    power = spectrum.real**2 + spectrum.imag**2
    decades = np.log10(np.maximum(_filters(bins) @ power.T, 1e-10))
    features: Array = (np.maximum(decades, decades.max() - _RANGE) + 4) / 4
    return features


@cache
def _filters(bins: int) -> Array:
    """[bins, FFT / 2 + 1]: triangles of equal area on Slaney's scale, linear up to 1 kHz."""
    knee, growth = 15.0, np.log(6.4) / 27  # mels at 1 kHz; log-hertz per mel above it
    mels = np.linspace(0, knee + np.log(SAMPLE_RATE / 2 / 1000) / growth, bins + 2)
    edges = np.where(mels < knee, mels / knee, np.exp(growth * (mels - knee))) * 1000
    hertz = np.fft.rfftfreq(FFT, 1 / SAMPLE_RATE)
    triangles = [
        np.interp(hertz, edges[i : i + 3], [0, 2 / (edges[i + 2] - edges[i]), 0])
        for i in range(bins)
    ]
    return np.array(triangles, np.float32)
