"""A decoder's layers as one program, which runs on the rows of several sequences at once."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from corestage_runtime.arrays import Array
from corestage_runtime.decoding.blocks import Blocks
from corestage_runtime.native import Pool
from corestage_runtime.ops.kv_cache import KVCache
from corestage_runtime.ops.program import Rows


class Feed(NamedTuple):
    """Embeddings [rows, width] to add to a cache."""

    cache: KVCache
    rows: Array
    long: bool = False
    """The whole sequence has more positions than the decoder's `long_after`."""


class Decoder:
    """A decoder's layers as one program. A `Scheduler` runs several sequences on it at once."""

    def __init__(self, pool: Pool, net: Blocks) -> None:
        self.width, self.layout, self.matrices = net.width, net.layout, net.matrices
        self._program, self._rotaries = net.ops.build(pool), net.rotaries
        self.long_after = min((rotary.long_after for rotary in net.rotaries), default=math.inf)
        """Past this many positions, all of a sequence's keys change, and must be made again."""

    def new_cache(self, capacity: int) -> KVCache:
        """With room for this many positions."""
        return KVCache(self.layout, capacity)

    def extend(self, cache: KVCache, rows: Array) -> Array:
        """Add embeddings [rows, width] to one cache, which grows. Gives their final states."""
        cache.reserve(length := cache.length + len(rows))
        return self.step([Feed(cache, rows, length > self.long_after)])

    def step(self, feeds: Sequence[Feed]) -> Array:
        """Every row's final state, from one pass over the weights."""
        x = np.concatenate([feed.rows for feed in feeds], dtype=np.float32)
        positions = np.array([f.cache.length + i for f in feeds for i in range(len(f.rows))])
        long = np.array([f.long for f in feeds for _ in range(len(f.rows))])
        angles = [rotary.angles(positions, long) for rotary in self._rotaries]
        x = np.ascontiguousarray(x)
        self._program.run([x, *angles], [Rows(len(feed.rows), [feed.cache]) for feed in feeds])
        for feed in feeds:
            feed.cache.length += len(feed.rows)
        return x
