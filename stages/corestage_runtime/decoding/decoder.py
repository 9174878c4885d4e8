"""A decoder's layers as one program, and passes of it that sessions share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple, Self

import numpy as np

from corestage_runtime.arrays import Array
from corestage_runtime.decoding.blocks import Blocks
from corestage_runtime.decoding.lockstep import Work
from corestage_runtime.native import Pool
from corestage_runtime.ops.builder import Linear
from corestage_runtime.ops.kv_cache import KVCache
from corestage_runtime.ops.program import Rows


class Feed(NamedTuple):
    """Embeddings [rows, width] to add to a cache."""

    cache: KVCache
    rows: Array
    long: bool = False
    """The whole sequence has more positions than the decoder's `long_after`."""


class Decoder:
    def __init__(self, pool: Pool, net: Blocks) -> None:
        self.width, self.layout, self.matrices = net.width, net.layout, net.matrices
        self._program, self._rotaries = net.ops.build(pool), net.rotaries
        self.long_after = min((rotary.long_after for rotary in net.rotaries), default=math.inf)
        """Past this many positions, all of a sequence's keys change, and must be made again."""

    def new_cache(self, capacity: int) -> KVCache:
        return KVCache(self.layout, capacity)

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


@dataclass(frozen=True, eq=False)
class Pass(Work):
    """For a cache that has its own room. Answered with the logits of the feed's last row."""

    decoder: Decoder
    head: Linear
    feed: Feed

    @property
    def kind(self) -> object:
        return self.head

    def do(self, batch: Sequence[Self]) -> Sequence[object]:
        states = self.decoder.step([own.feed for own in batch])
        last = [end - 1 for end in accumulate(len(own.feed.rows) for own in batch)]
        return list(self.head(states[last]))
