"""Whisper's log-mel spectrogram, computed only as far as the encoder will look."""

import numpy as np

from corestage_runtime import Array, mel_filters, power_spectra
from corestage_stages import Samples

SAMPLE_RATE = 16_000
FFT = 400  # samples: 25 ms
HOP = 160  # samples: 10 ms
POSITION = 2 * HOP  # samples per encoder position: its second convolution has stride 2
WINDOW = 30 * SAMPLE_RATE  # samples
POSITIONS = WINDOW // POSITION
TICK = POSITION / SAMPLE_RATE  # seconds from one timestamp to the next
_RANGE = 8.0  # decades of power kept below the loudest bin


def log_mel(samples: Samples, bins: int, positions: int = POSITIONS) -> Array:
    """[bins, 2 * positions]: the start of the spectrogram of `samples` padded to the window."""
    padded = np.pad(samples, (0, positions * POSITION - len(samples)))
    power = power_spectra(padded, FFT, HOP, FFT // 2)[:-1]
    decades = np.log10(np.maximum(mel_filters(bins, FFT, SAMPLE_RATE) @ power.T, 1e-10))
    features: Array = (np.maximum(decades, decades.max() - _RANGE) + 4) / 4
    return features
