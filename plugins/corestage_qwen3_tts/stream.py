"""What the codec's causal layers carry from one piece of a signal to the next."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from corestage_runtime import Array, Convolution, KVCache


@dataclass(eq=False)
class Stream:
    cache: KVCache
    histories: dict[object, Array] = field(default_factory=dict)
    """Each is replaced and never changed, so copies of a stream can share them."""

    def copy(self) -> "Stream":
        return Stream(self.cache.copy(), dict(self.histories))

    def restore(self, saved: "Stream") -> None:
        self.cache, self.histories = saved.cache.copy(), dict(saved.histories)

    def history(self, layer: object, x: Array, reach: int) -> Array:
        """The `reach` rows of the layer's input before x, which are zero at the start."""
        if (earlier := self.histories.get(layer)) is None:
            earlier = np.zeros((reach, x.shape[1]), np.float32)
        self.histories[layer] = np.concatenate([earlier[len(x) :], x[max(0, len(x) - reach) :]])
        return earlier

    def convolve(self, layer: Convolution, x: Array, **how: Any) -> Array:
        return layer(x, history=self.history(layer, x, layer.reach), **how)
