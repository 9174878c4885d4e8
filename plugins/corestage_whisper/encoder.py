"""From samples to the keys and values that the decoder attends over."""

from collections.abc import Generator
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from corestage_runtime import Array, Convolution, Filters, KVCache, Pool, Rows, aligned_empty
from corestage_stages import Samples, State
from corestage_whisper.checkpoint import Checkpoint
from corestage_whisper.features import POSITION, POSITIONS, log_mel
from corestage_whisper.network import Decoder, EncoderLayers
from corestage_whisper.padding import Layout

_TAPS = 3


@dataclass(frozen=True)
class Encoded:
    cache: KVCache
    audio: slice
    """The positions in `cache` that hold the samples, and no padding."""
    shortened: bool


class Encoder:
    def __init__(self, pool: Pool, checkpoint: Checkpoint, decoder: Decoder) -> None:
        tensors, width = checkpoint.weights.tensors, decoder.width
        self._bins: int = checkpoint.config["num_mel_bins"]
        self._decoder, self.depth = decoder, checkpoint.encoder.depth
        self._layers = EncoderLayers(pool, checkpoint)
        self._places = tensors.floats("model.encoder.embed_positions.weight", (POSITIONS, width))
        bfloat16 = pool.has_bfloat16 and not checkpoint.exact

        def convolution(name: str, inputs: int) -> Convolution:
            """As one tap over three frames side by side, so that it can skip frames."""
            weight = tensors.floats(f"model.encoder.{name}.weight", (width, inputs, _TAPS))
            bias = tensors.floats(f"model.encoder.{name}.bias", (width,))
            filters = Filters.strided(weight, bias, _TAPS, bfloat16=bfloat16)
            return Convolution(pool, filters, after="gelu")

        self._convolutions = (convolution("conv1", self._bins), 1), (convolution("conv2", width), 2)

    def encode(self, samples: Samples, layout: Layout) -> Generator[State, None, Encoded]:
        """Encode the positions of the window that `layout` names, a layer to a step."""
        x = self.embed(samples, layout)
        for i in range(self.depth):
            self.run_layer(i, x, layout)
            if layout.corrections is not None:
                x[layout.leading :] += layout.corrections[i]
            yield State.RUNNING
        self._layers.run(x, self.depth, layout.bias)
        cross = self._decoder.new_cache(len(x), layout.bias)
        for section in range(self._decoder.cross_kv.sections):
            if section:
                yield State.RUNNING
            self._decoder.cross_kv.run([x], [Rows(len(x), [cross])], section)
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
        embedded = aligned_empty((len(rows), x.shape[1]))
        np.add(x[rows], self._places[layout.positions], out=embedded)
        return embedded

    def run_layer(self, index: int, x: Array, layout: Layout) -> None:
        """In place."""
        self._layers.run(x, index, layout.bias)
