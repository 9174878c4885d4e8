"""A recording to a speaker vector, by the Base models' ECAPA-TDNN."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from corestage_runtime import Array, Script, Tensors, mel_filters, power_spectra
from corestage_stages import Samples, State

SAMPLE_RATE = 24_000
_FFT, _HOP, _BINS = 1024, 256, 128


def embed_speaker(tensors: Tensors, config: Mapping[str, Any], samples: Samples) -> Script[Array]:
    def convolve(x: Array, name: str, dilation: int = 1) -> Array:
        """Over [time, channels], with reflected ends."""
        weight, bias = (tensors.floats(f"speaker_encoder.{name}.{p}") for p in ("weight", "bias"))
        taps = weight.shape[2]
        padded = np.pad(x, ((taps // 2 * dilation,) * 2, (0, 0)), mode="reflect")
        shifted = np.stack([padded[tap * dilation :][: len(x)] for tap in range(taps)], axis=2)
        return np.asarray(shifted.reshape(len(x), -1) @ weight.reshape(len(weight), -1).T + bias)

    def delay_layer(x: Array, name: str, dilation: int = 1) -> Array:
        return np.asarray(np.maximum(convolve(x, f"{name}.conv", dilation), 0))

    def block(x: Array, name: str, dilation: int) -> Array:
        bands = np.split(
            delay_layer(x, f"{name}.tdnn1"), config.get("enc_res2net_scale", 8), axis=1
        )
        for i in range(1, len(bands)):
            mixed = bands[i] + bands[i - 1] if i > 1 else bands[i]
            bands[i] = delay_layer(mixed, f"{name}.res2net_block.blocks.{i - 1}", dilation)
        y = delay_layer(np.hstack(bands), f"{name}.tdnn2")
        squeezed = np.maximum(convolve(y.mean(axis=0, keepdims=True), f"{name}.se_block.conv1"), 0)
        gates = (1 + np.tanh(convolve(squeezed, f"{name}.se_block.conv2") / 2)) / 2
        return np.asarray(x + y * gates)

    magnitudes = np.sqrt(power_spectra(samples, _FFT, _HOP, (_FFT - _HOP) // 2) + 1e-9)
    mel = np.log(np.maximum(magnitudes @ mel_filters(_BINS, _FFT, SAMPLE_RATE).T, 1e-5))
    first, *middle, last = config.get("enc_dilations", (1, 2, 3, 4, 1))
    levels = [delay_layer(mel, "blocks.0", first)]
    for i, dilation in enumerate(middle, start=1):
        yield State.RUNNING
        levels.append(block(levels[-1], f"blocks.{i}", dilation))
    yield State.RUNNING
    x = delay_layer(np.hstack(levels[1:]), "mfa", last)

    yield State.RUNNING
    overall = np.tile(_statistics(x, np.ones_like(x)), (len(x), 1))
    scores = convolve(np.tanh(delay_layer(np.hstack([x, overall]), "asp.tdnn")), "asp.conv")
    return np.asarray(convolve(_statistics(x, np.exp(scores - scores.max(axis=0)))[None], "fc")[0])


def _statistics(x: Array, weights: Array) -> Array:
    """Each channel's weighted mean over time, and then each one's deviation."""
    mean = np.average(x, axis=0, weights=weights)
    variance = np.average((x - mean) ** 2, axis=0, weights=weights)
    return np.concatenate([mean, np.sqrt(np.maximum(variance, 1e-12))])
