"""The excitation that guides the decoder: harmonics of the pitch, with noise."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from corestage_kokoro_tts.frames import FRAME_RATE, SAMPLE_RATE
from corestage_runtime import Array

FFT, HOP = 20, 5

_STEP = SAMPLE_RATE // FRAME_RATE // 2  # samples for each value of the pitch
_LOWEST_PITCH = 10  # hertz
_AMPLITUDE, _VOICED_NOISE, _UNVOICED_NOISE = 0.1, 0.003, 0.1 / 3
_WINDOW = np.hanning(FFT + 1)[:-1].astype(np.float32)


def excitation(pitch: Array, weights: Array, bias: Array, noise: Array) -> Array:
    """`weights` mix the harmonics. `noise` is standard normal, with a value for each sample.

    The model was trained with this noise, which its published graph leaves out.
    """
    middles = (np.arange(len(pitch)) + 0.5) * _STEP - 0.5
    voiced = (pitch > _LOWEST_PITCH).repeat(_STEP)
    mixed = np.zeros(len(voiced), np.float32)
    turns = np.cumsum(pitch, dtype=np.float64) * _STEP / SAMPLE_RATE
    phase = np.interp(np.arange(len(voiced)), middles, turns)
    angle = (2 * np.pi * (phase - np.floor(phase))).astype(np.float32)
    for harmonic, weight in enumerate(weights, start=1):
        mixed += _AMPLITUDE * weight * np.sin(harmonic * angle)
    # A pitch below zero wraps to nearly a turn a sample, which flips the samples that lead to it.
    leading = np.zeros_like(voiced)
    leading[_STEP // 2 : -_STEP // 2] = (pitch[1:] < 0).repeat(_STEP)
    mixed[leading] *= -1
    # Each harmonic has noise of its own, and their mix is one stronger noise.
    noise = noise * np.sqrt(np.square(weights).sum())
    mixed = np.where(voiced, mixed + _VOICED_NOISE * noise, _UNVOICED_NOISE * noise)
    return np.asarray(np.tanh(mixed + bias))


def spectra(samples: Array) -> Array:
    """[1 + samples / HOP, magnitudes and then phases]."""
    windows = sliding_window_view(np.pad(samples, FFT // 2, mode="reflect"), FFT)[::HOP]
    bins = np.fft.rfft(windows * (FFT * _WINDOW), norm="forward")  # unscaled, it goes by float64
    return np.hstack([np.abs(bins), np.angle(bins)])
