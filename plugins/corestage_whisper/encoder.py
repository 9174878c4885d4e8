"""From samples to the keys and values that the decoder attends over."""

from collections.abc import Generator
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from corestage_runtime.arrays import Array
from corestage_runtime.ops.convolution import Convolution, pack_convolution
from corestage_runtime.ops.native import Pool
from corestage_runtime.ops.transformer import KVCache, Rows, Transformer
from corestage_stages import Samples, State
from corestage_whisper.checkpoint import Checkpoint
from corestage_whisper.features import POSITION, POSITIONS, log_mel
from corestage_whisper.padding import Layout

_TAPS = 3


@dataclass(frozen=True)
class Encoded:
    cache: KVCache
    audio: slice
    """The positions in `cache` that hold the samples, and no padding."""
    shortened: bool


class Encoder:
    def __init__(
        self, pool: Pool, checkpoint: Checkpoint, decoder: Transformer, exact: bool
    ) -> None:
        tensors, width = checkpoint.weights.tensors, decoder.width
        self._bins: int = checkpoint.config["num_mel_bins"]
        self._decoder, self.depth = decoder, checkpoint.encoder.depth
        self._layers = Transformer(
            pool, checkpoint.weights, "model.encoder", checkpoint.encoder, exact=exact
        )
        self._places = tensors.floats("model.encoder.embed_positions.weight", (POSITIONS, width))

        def convolution(name: str, inputs: int) -> Convolution:
            """As one tap over three frames side by side, so that it can skip frames."""
            weight = tensors.floats(f"model.encoder.{name}.weight", (width, inputs, _TAPS))
            packed = np.ascontiguousarray(pack_convolution(weight.mT.reshape(width, -1, 1)))
            bias = tensors.floats(f"model.encoder.{name}.bias", (width,))
            return Convolution(pool, packed, bias, "gelu")

        self._convolutions = (convolution("conv1", self._bins), 1), (convolution("conv2", width), 2)

    def encode(self, samples: Samples, layout: Layout) -> Generator[State, None, Encoded]:
        """Encode the positions of the window that `layout` names, a layer to a step."""
        x = self.embed(samples, layout)
        for i in range(self.depth):
            x = self.run_layer(i, x, layout)
            if layout.corrections is not None:
                x[layout.leading :] += layout.corrections[i]
            yield State.RUNNING
        x = self._layers.normalize(x)
        cross = self._decoder.new_cache(len(x), bias=layout.bias)
        for i in range(self._decoder.shape.depth):
            self._decoder.store_cross_kv(x, cross.layer(i), i)
            if i % 6 == 5:  # about the work of one layer above
                yield State.RUNNING
        cross.length = len(x)
        audio = slice(max(1, len(samples) // POSITION))
        return Encoded(cross, audio, shortened=layout.leading < POSITIONS)

    def embed(self, samples: Samples, layout: Layout) -> Array:
        """The first layer's input: [positions, width]."""
        last = min(layout.leading, POSITIONS - 1)
        x = log_mel(samples, self._bins, last + 1).T
        for convolution, stride in self._convolutions:
            frames = sliding_window_view(np.pad(x, ((1, 1), (0, 0))), _TAPS, axis=0)[::stride]
            x = convolution(np.ascontiguousarray(frames.mT).reshape(len(frames), -1))
        # All padding gives the same row, but for the last, where the convolutions meet the edge.
        rows = np.minimum(layout.positions, last - 1)
        rows[layout.positions == POSITIONS - 1] = last
        embedded: Array = x[rows] + self._places[layout.positions]
        return embedded

    def run_layer(self, index: int, x: Array, layout: Layout) -> Array:
        cache = self._layers.new_cache(len(x), layers=1, bias=layout.bias)
        return self._layers.run([Rows(x, cache)], layer=index)
