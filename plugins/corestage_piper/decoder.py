"""VITS's decoder, which is HiFi-GAN's generator, on the engine: latents become audio."""

from collections.abc import Sequence

import numpy as np

from corestage_piper.layers import Layers
from corestage_runtime import Array, LeakyReLU
from corestage_shared.voices.pausable import Pausable
from corestage_stages import Samples

_LEAK, _LAST_LEAK = LeakyReLU(0.1), LeakyReLU(0.01)


class _Level:
    """Upsampling, and then the mean of several blocks. A block is a chain of residual units."""

    def __init__(
        self, layers: Layers, name: str, blocks: Sequence[Sequence[Sequence[str]]]
    ) -> None:
        self._upsample = layers.convolution(name, _LEAK)
        self._blocks = [
            [[layers.convolution(own, _LEAK) for own in unit] for unit in block] for block in blocks
        ]
        self.stride = self._upsample.filters.stride
        self._reach = max(sum(c.reach // 2 for unit in b for c in unit) for b in self._blocks)

    def margin(self, after: int) -> int:
        """The rows that it must read to either side, for `after` right ones in its output."""
        return -(-(after + self._reach) // self.stride) + self._upsample.reach

    def __call__(self, x: Array) -> Pausable[Array]:
        x, mean = self._upsample(x), None
        for block in self._blocks:
            y = x
            for unit in block:
                yield
                inner = unit[0](y) if len(unit) == 2 else y
                if unit is block[-1]:
                    mean = unit[-1](inner, residual=y, share=1 / len(self._blocks), add_to=mean)
                else:
                    y = unit[-1](inner, residual=y)
        assert mean is not None
        return mean


class Decoder:
    def __init__(self, layers: Layers) -> None:
        self._layers = layers
        self._pre, self._post = layers.convolution("pre"), layers.convolution("post", _LAST_LEAK)
        self._levels = [_Level(layers, name, blocks) for name, blocks in layers.layout.items()]
        self._margins = [self._post.reach // 2]
        for level in reversed(self._levels):
            self._margins.insert(0, level.margin(self._margins[0]))

    def __call__(self, latents: Array, speaker: int, start: int, end: int) -> Pausable[Samples]:
        """The audio of `latents[start:end]`. Each level drops the context that it does not need."""
        x = self._pre(latents, bias=self._layers.condition("pre", speaker))
        for level, margin in zip(self._levels, self._margins, strict=False):
            first = max(0, start - margin)
            x = yield from level(x[first : end + margin])
            start, end = (start - first) * level.stride, (end - first) * level.stride
        return np.tanh(self._post(x)[start:end, 0])
