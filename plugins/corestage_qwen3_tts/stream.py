"""What the codec's causal layers carry from one piece of a signal to the next."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from corestage_runtime.arrays import Array
from corestage_runtime.ops.convolution import Convolution
from corestage_runtime.ops.kv_cache import KVCache


@dataclass(eq=False)
class Stream:
    cache: KVCache
    histories: dict[object, Array] = field(default_factory=dict)
    """Each is replaced and never changed, so copies of a stream can share them."""

    def copy(self) -> "Stream":
        return Stream(self.cache.copy(), dict(self.histories))

    def restore(self, saved: "Stream") -> None:
        self.cache, self.histories = saved.cache.copy(), dict(saved.histories)

    def prepend_history(self, layer: object, x: Array, reach: int) -> Array:
        """Fill the first `reach` rows of x with the layer's earlier input, zero at the start."""
        x[:reach] = self.histories.get(layer, 0)
        self.histories[layer] = x[len(x) - reach :].copy()
        return x

    def convolve(self, layer: Convolution, x: Array, **how: Any) -> Array:
        return layer(self.prepend_history(layer, x, layer.reach), **how)


def with_lead(x: Array, rows: int) -> Array:
    """After this many unwritten rows, for a history."""
    led = np.empty((rows + len(x), x.shape[1]), np.float32)
    led[rows:] = x
    return led
