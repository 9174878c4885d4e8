"""The layers of an encoder, or of a decoder with cross-attention, on the C core."""

from collections.abc import Sequence
from ctypes import pointer
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from corestage_runtime.arrays import Array
from corestage_runtime.ops import native
from corestage_runtime.ops.convolution import empty_signal
from corestage_runtime.ops.native import HEAD, MOST_PAGES, Pool, address, library
from corestage_runtime.weights.matrices import Weights
from corestage_runtime.weights.tensors import BFLOAT16


@dataclass(eq=False)
class KVCache:
    """Keys and values to attend over, in pages of `HEAD` positions."""

    data: Array
    """[layers, heads, 2, pages, HEAD, HEAD]. A page of keys has its positions last."""
    length: int = 0
    bias: Array | None = None
    """[pages * HEAD], added to each position's attention scores in every layer and head."""

    def layer(self, index: int) -> Self:
        """A view, with a length of its own."""
        return replace(self, data=self.data[index : index + 1])

    def copy(self) -> Self:
        data, used = np.zeros(self.data.shape, self.data.dtype), -(-self.length // HEAD)
        data[:, :, :, :used] = self.data[:, :, :, :used]
        return replace(self, data=data)


@dataclass(frozen=True, eq=False)
class Rows:
    """Positions that follow those in `own`."""

    x: Array
    own: KVCache
    cross: KVCache | None = None
    scores: Array | None = None
    """Receives the watched heads' cross-attention scores: [heads, rows, cross.length]."""


@dataclass(frozen=True)
class Shape:
    depth: int
    heads: int
    hidden: int
    decoder: bool


class Transformer:
    """Layers named as in transformers' Whisper. A position's result never depends on its batch."""

    def __init__(
        self,
        pool: Pool,
        weights: Weights,
        prefix: str,
        shape: Shape,
        *,
        exact: bool,
        watched: Sequence[Sequence[int]] = (),
    ) -> None:
        """KV caches are in bfloat16 unless `exact`. `watched` holds pairs of layer and head."""
        self._pool, self.shape, self.width = pool, shape, shape.heads * HEAD
        self._dtype = np.dtype(np.float32) if exact else BFLOAT16
        self._held: list[object] = []  # kept alive for the C core
        self._watched, self.watched = (
            np.full((shape.depth, shape.heads), -1, np.int32),
            len(watched),
        )
        for place, (layer, head) in enumerate(watched):
            self._watched[layer, head] = place

        def matrix(name: str, outputs: int = self.width, inputs: int = self.width) -> object:
            self._held.append(found := weights.matrix(name, (outputs, inputs)))
            return found.c

        def norm(name: str) -> native.CNorm:
            parts = [
                weights.tensors.floats(f"{name}.{p}", (self.width,)) for p in ("weight", "bias")
            ]
            self._held.append(parts)
            return native.CNorm(*map(address, parts))

        def attention(name: str) -> native.CAttention:
            projections = (matrix(f"{name}.{part}_proj") for part in ("q", "k", "v", "out"))
            return native.CAttention(norm(f"{name}_layer_norm"), *projections)

        def block(at: str) -> native.CBlock:
            return native.CBlock(
                attention(f"{at}.self_attn"),
                attention(f"{at}.encoder_attn") if shape.decoder else native.CAttention(),
                norm(f"{at}.final_layer_norm"),
                matrix(f"{at}.fc1", outputs=shape.hidden),
                matrix(f"{at}.fc2", inputs=shape.hidden),
            )

        blocks = (block(f"{prefix}.layers.{i}") for i in range(shape.depth))
        self._blocks = (native.CBlock * shape.depth)(*blocks)
        self._norm = [
            weights.tensors.floats(f"{prefix}.layer_norm.{part}", (self.width,))
            for part in ("weight", "bias")
        ]

    def new_cache(self, capacity: int, layers: int = 0, bias: Array | None = None) -> KVCache:
        """`bias` has a number for each position, which is added to its attention scores."""
        pages = -(-capacity // HEAD)
        shape = (layers or self.shape.depth, self.shape.heads, 2, pages, HEAD, HEAD)
        size = int(np.prod(shape)) * self._dtype.itemsize
        data = empty_signal(1, size // 4)
        data.fill(0)
        if bias is not None:
            bias = np.pad(bias.astype(np.float32), (0, pages * HEAD - len(bias)))
        return KVCache(data.view(self._dtype).reshape(shape), bias=bias)

    def run(self, batch: Sequence[Rows], layer: int | None = None) -> Array:
        """The states of all rows after every layer, or after one with caches of one layer."""
        stack = self._stack(layer)
        table = (native.CSequence * len(batch))(*(self._sequence(rows, stack) for rows in batch))
        x = empty_signal(sum(len(rows.x) for rows in batch), self.width)
        np.concatenate([rows.x for rows in batch], out=x)
        if library().cs_transform(self._pool, stack, table, len(batch), address(x)):
            raise MemoryError
        for rows in batch:
            rows.own.length += len(rows.x)
        return x

    def store_cross_kv(self, x: Array, cross: KVCache, layer: int) -> None:
        """Add one layer's keys and values of an encoder's output to a cache of one layer."""
        stack = self._stack(layer)
        x = np.ascontiguousarray(x, np.float32).reshape(len(x), self.width)
        cache = self._c_cache(cross, stack, len(x))
        if library().cs_store_cross_kv(self._pool, stack, cache, address(x), len(x)):
            raise MemoryError
        cross.length += len(x)

    def normalize(self, x: Array) -> Array:
        """The norm that follows the last layer."""
        centred: Array = x - x.mean(axis=1, keepdims=True)
        centred /= np.sqrt(np.vecdot(centred, centred)[:, None] / self.width + 1e-5)
        centred *= self._norm[0]
        centred += self._norm[1]
        return centred

    def _stack(self, layer: int | None) -> native.CStack:
        first, depth = (0, self.shape.depth) if layer is None else (layer, 1)
        form = native.BFLOAT16 if self._dtype == BFLOAT16 else native.FLOAT32
        where = pointer(self._blocks[first]), address(self._watched[first])
        return native.CStack(*where, depth, self.shape.heads, self.shape.decoder, form)

    def _sequence(self, rows: Rows, stack: native.CStack) -> native.CSequence:
        cross, count = native.CKVCache(), len(rows.x)
        if self.shape.decoder:
            if not (rows.cross and rows.cross.length):
                raise ValueError("a decoder needs something to attend over")
            cross = self._c_cache(rows.cross, stack, 0)
        expected = ((self.watched, count, cross.length), np.dtype(np.float32))
        if rows.scores is not None and (rows.scores.shape, rows.scores.dtype) != expected:
            raise ValueError(f"scores must be {expected}")
        own = self._c_cache(rows.own, stack, count)
        return native.CSequence(own, cross, address(rows.scores), count)

    def _c_cache(self, cache: KVCache, stack: native.CStack, added: int) -> native.CKVCache:
        pages = cache.data.shape[3]
        if (
            cache.data.shape != (stack.depth, stack.heads, 2, pages, HEAD, HEAD)
            or cache.data.dtype != self._dtype
            or not cache.length + added <= pages * HEAD <= MOST_PAGES * HEAD
            or not (cache.bias is None or cache.bias.shape == (pages * HEAD,))
        ):
            raise ValueError(f"{added} rows do not fit this cache")
        return native.CKVCache(address(cache.data), address(cache.bias), pages, cache.length)
