"""FastConformer's front: three convolutions that each halve a spectrogram's time and frequency."""

import numpy as np

from corestage_parakeet.checkpoint import SUBSAMPLING, Checkpoint
from corestage_runtime import Activation, Array, Builder, Linear, Pool
from corestage_stages import InvalidRequest

_AT = "encoder.subsampling"
_TILE = 24  # frames made at a time: the first convolution gives 256 KiB for each


class _Halving:
    """[time, frequency, channels or 1] -> [time / 2, frequency / 2, channels]"""

    def __init__(
        self, pool: Pool, checkpoint: Checkpoint, layer: int, bins: int, activation: Activation
    ) -> None:
        tensors, name = checkpoint.others.tensors, f"{_AT}.layers.{layer}"
        channels = checkpoint.encoder["subsampling_conv_channels"]
        weight = tensors.floats(f"{name}.weight", (channels, 1, 3, 3))[:, 0]
        bias, first = tensors.floats(f"{name}.bias"), layer == 0
        ops = Builder()
        x = ops.argument(2 * bins * (1 if first else channels))
        out = ops.argument(bins // 2 * channels)
        ops.depthwise(x, weight, bias, activation, stride=2, one_input=first, out=out)
        self._program, self._shape = ops.build(pool), (bins // 2, channels)

    def __call__(self, x: Array) -> Array:
        if len(x) % 2:
            x = np.concatenate([x, np.zeros_like(x[:1])])
        out = np.empty((rows := len(x) // 2, *self._shape), np.float32)
        self._program.run([x.reshape(rows, -1), out.reshape(rows, -1)])
        return out


class Subsampling:
    def __init__(self, pool: Pool, checkpoint: Checkpoint) -> None:
        config, weights = checkpoint.encoder, checkpoint.others
        bins, channels = config["num_mel_bins"], config["subsampling_conv_channels"]
        if bins % SUBSAMPLING:
            raise InvalidRequest(f"the mel bins must be a multiple of {SUBSAMPLING}: {bins}")
        self._first = _Halving(pool, checkpoint, 0, bins, "relu")
        self._separable = [
            (
                _Halving(pool, checkpoint, layer, bins // halved, "identity"),
                Linear(pool, weights.matrix(f"{_AT}.layers.{layer + 1}", (channels,) * 2), "relu"),
            )
            for layer, halved in ((2, 2), (5, 4))
        ]
        width = config["hidden_size"]
        shape = (width, channels * bins // SUBSAMPLING)
        self._linear = Linear(pool, weights.matrix(f"{_AT}.linear", shape))
        self._scale = width**0.5 if config.get("scale_input", True) else 1

    def __call__(self, mel: Array) -> Array:
        """[hops, bins] -> [frames, width]"""
        tiles = []
        for start in range(0, len(mel), SUBSAMPLING * _TILE):
            overlap = min(start, SUBSAMPLING)  # a frame also reads the hops of the one before
            tile = self._convolve(mel[start - overlap : start + SUBSAMPLING * _TILE])
            tiles.append(tile[overlap // SUBSAMPLING :])
        return np.asarray(self._linear(np.concatenate(tiles)) * self._scale)

    def _convolve(self, mel: Array) -> Array:
        x = self._first(mel)
        for depthwise, pointwise in self._separable:
            x = depthwise(x)
            x = pointwise(x.reshape(-1, x.shape[2])).reshape(x.shape)
        return x.reshape(len(x), -1)
