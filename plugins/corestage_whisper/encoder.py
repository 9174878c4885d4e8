"""From samples to the keys and values that the decoder attends over."""

from collections.abc import Generator
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from corestage_runtime.arrays import Array
from corestage_runtime.convolution import Convolution, pack_convolution
from corestage_runtime.native import HEAD, Pool
from corestage_runtime.transformer import KVCache, Rows, Transformer
from corestage_stages import Samples, State
from corestage_whisper.checkpoint import Checkpoint
from corestage_whisper.features import POSITION, POSITIONS, log_mel
from corestage_whisper.padding import Padding

_TAPS = 3


@dataclass(frozen=True)
class Encoded:
    cache: KVCache
    audio: slice
    """The positions in `cache` that hold the samples, and no padding."""


class Encoder:
    def __init__(
        self, pool: Pool, checkpoint: Checkpoint, decoder: Transformer, exact: bool
    ) -> None:
        tensors, width = checkpoint.weights.tensors, decoder.width
        self._bins: int = checkpoint.config["num_mel_bins"]
        self._decoder = decoder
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

    def encode(
        self,
        samples: Samples,
        positions: int,
        padding: Padding | None,
        seen: list[KVCache] | None = None,
    ) -> Generator[State, None, Encoded]:
        """Encode the window's first `positions`, a layer to a step.

        `padding` stands in for the rest. `seen` receives each layer's own keys and values.
        """
        x = self._embed(log_mel(samples, self._bins, positions).T)
        first = HEAD if padding else 0
        for i in range(self._layers.shape.depth):
            own = self._layers.new_cache(first + positions, layers=1)
            if padding:
                padding.lend(own, "encoder", slice(i, i + 1), positions)
            x = self._layers.run([Rows(x, own)], layer=i)
            if seen is not None:
                seen.append(own)
            yield State.RUNNING
        x, cross = self._layers.normalize(x), self._decoder.new_cache(first + positions)
        if padding:
            padding.lend(cross, "cross", slice(None), positions)
        for i in range(self._decoder.shape.depth):
            self._decoder.store_cross_kv(x, cross.layer(i), i)
            if i % 6 == 5:  # about the work of one layer above
                yield State.RUNNING
        cross.length += positions
        return Encoded(cross, slice(first, first + max(1, len(samples) // POSITION)))

    def _embed(self, x: Array) -> Array:
        for convolution, stride in self._convolutions:
            frames = sliding_window_view(np.pad(x, ((1, 1), (0, 0))), _TAPS, axis=0)[::stride]
            x = convolution(np.ascontiguousarray(frames.mT).reshape(len(frames), -1))
        x += self._places[: len(x)]
        return x
