"""A flat list of operations, built once, which the C core runs on any number of rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from corestage_runtime.arrays import Array
from corestage_runtime.native import Pool, aligned_empty, ffi, lib, pointer
from corestage_runtime.ops.kv_cache import KVCache, KVLayout
from corestage_runtime.ops.planning import Buffer, Op, Plan


@dataclass
class CacheUse:
    """What a program does with one of each sequence's caches."""

    layout: KVLayout
    written: bool = False
    windows: list[int] = field(default_factory=list)
    watched: int = 0
    distances_of: int | None = None
    """The cache between whose positions this one has the offsets."""


@dataclass(frozen=True, eq=False)
class Rows:
    """One sequence's part of a batch."""

    count: int
    caches: Sequence[KVCache]
    """The rows follow the `length` of those that the program writes. The caller advances it."""
    scores: Array | None = None
    """Receives the watched heads' attention scores: [heads, rows, the cache's length]."""


class Program:
    """What `Builder.build` gives. The C core runs it in one call, on any number of rows."""

    def __init__(
        self,
        pool: Pool,
        sections: Sequence[Sequence[Op]],
        arguments: Sequence[Buffer],
        caches: Sequence[CacheUse],
        *,
        transient: bool = False,
    ) -> None:
        """A `transient` one has memory only while it runs, and never reads its padding rows."""
        self._transient = transient
        self._pool, self._plan, self._caches = pool, Plan(sections, arguments), caches
        self.sections: int = len(sections)
        """How many it has."""
        self._widths = [buffer.width for buffer in arguments]
        self._slots = ffi.new("void *[]", 1 + len(arguments) + len(self._plan.row_bytes))
        self._arena: list[Array] = []
        self._capacity = 0  # rows

    def run(
        self, arguments: Sequence[Array], batch: Sequence[Rows] = (), section: int | None = None
    ) -> None:
        """Run one section, or all. Each argument is float32 [rows, its width]."""
        rows = len(arguments[0])
        for slot, (array, width) in enumerate(zip(arguments, self._widths, strict=True), start=1):
            if array.shape != (rows, width) or array.dtype != np.float32:
                raise ValueError(f"an argument must be {rows} rows of float32, {width} wide")
            self._slots[slot] = pointer(array)
        if (self._caches or batch) and sum(own.count for own in batch) != rows:
            raise ValueError("the sequences do not have the batch's rows")
        if rows > self._capacity:
            self._grow(rows)
        sequences = ffi.new("cs_sequence[]", [self._sequence(own) for own in batch])
        record = ffi.new("cs_batch *", (self._slots, sequences, len(batch), rows))
        for ops in self._plan.sections if section is None else [self._plan.sections[section]]:
            self._pool.run(ops, len(ops), record)
        if self._transient:
            self._capacity, self._arena = 0, []

    def _grow(self, rows: int) -> None:
        self._capacity, self._arena = 0, []
        capacity = rows + -rows % lib.CS_ROW_PADDING
        for slot, size in self._plan.row_bytes.items():
            self._arena.append(memory := aligned_empty((capacity, size), np.uint8))
            if not self._transient:
                memory.fill(0)  # padding rows are computed on, and subnormal numbers would be slow
            self._slots[slot] = pointer(memory)
        self._capacity = capacity

    def _sequence(self, rows: Rows) -> Any:
        caches = []
        for cache, use in zip(rows.caches, self._caches, strict=True):
            length = cache.length + (rows.count if use.written else 0)
            biased = cache.capacity if cache.bias is None else len(cache.bias)
            if cache.layout != use.layout or not 0 < length <= min(cache.capacity, biased):
                raise ValueError(f"{rows.count} rows do not fit this cache")
            if cache.first and cache.first > cache.length + 1 - _reach(use, length):
                raise ValueError("this cache has forgotten positions that the rows see")
            if use.distances_of is not None:
                positions = rows.caches[use.distances_of].length + rows.count
                if cache.first or length < 2 * positions - 1:
                    raise ValueError(f"{length} distances are too few for {positions} positions")
            if use.watched and rows.scores is not None:
                shape = (use.watched, rows.count, length)
                if rows.scores.shape != shape or rows.scores.dtype != np.float32:
                    raise ValueError(f"scores must be float32 {shape}")
            caches.append((cache.table, pointer(cache.bias, "float[]"), length))
        return caches, pointer(rows.scores, "float[]"), rows.count


def _reach(use: CacheUse, length: int) -> int:
    return max((window or length + 1 for window in use.windows), default=1)
