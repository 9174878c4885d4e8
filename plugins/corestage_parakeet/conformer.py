"""The encoder's Conformer blocks (Gulati et al., 2020), as one program with a section for each."""

from collections.abc import Sequence

import numpy as np

from corestage_parakeet.checkpoint import Checkpoint
from corestage_runtime import (
    Array,
    Buffer,
    Builder,
    Distances,
    GemmBuilder,
    KVCache,
    KVLayer,
    KVLayout,
    Matrix,
    Norm,
    Pool,
    Rows,
    aligned_empty,
)

_EPSILON = 1e-5


class _Block:
    """One block's parts, named as in transformers. `x` is the residual stream."""

    def __init__(self, ops: Builder, x: Buffer, checkpoint: Checkpoint, index: int) -> None:
        self._ops, self._x, self._at = ops, x, f"encoder.layers.{index}"
        self._weights, self._config = checkpoint.blocks, checkpoint.encoder

    def add(self, kv: KVLayer, distances: KVLayer) -> None:
        self._add_half_feed_forward("feed_forward1")
        self._add_attention(kv, distances)
        self._add_convolution()
        self._add_half_feed_forward("feed_forward2")
        self._norm("norm_out", out=self._x)

    def store_distances(self, distances: KVLayer) -> None:
        """Here x is the sinusoids of each distance. The cache's values are never read."""
        keys = self._ops.linear(self._x, self._matrix("self_attn.relative_k_proj"))
        self._ops.store(keys, keys, distances)

    def _add_half_feed_forward(self, name: str) -> None:
        size, normed = self._config["intermediate_size"], self._norm(f"norm_{name}")
        hidden = self._ops.linear(normed, self._matrix(f"{name}.linear1", outputs=size), "silu")
        self._ops.add_half(hidden, self._matrix(f"{name}.linear2", inputs=size), to=self._x)

    def _add_attention(self, kv: KVLayer, distances: KVLayer) -> None:
        """score = (query + u) key + (query + v) distance"""
        heads = self._config["num_attention_heads"]
        shape = (heads, self._x.width // heads)
        u, v = (self._floats(f"self_attn.bias_{name}", shape).ravel() for name in "uv")
        query, key, value, out = (self._matrix(f"self_attn.{name}_proj") for name in "qkvo")
        query = query.with_bias(u + self._bias("self_attn.q_proj"))
        queries, keys, values = self._ops.linears(self._norm("norm_self_att"), query, key, value)
        self._ops.store(keys, values, kv)
        mixed = self._ops.attend(queries, kv, causal=False, distances=Distances(distances, v - u))
        self._ops.linear(mixed, out, add_to=self._x)

    def _add_convolution(self) -> None:
        """Pointwise, GLU, depthwise with its batch norm folded in, Swish, and pointwise."""
        shape = (self._x.width, 1, self._config["conv_kernel_size"])
        weight, bias, mean, variance = (
            self._floats(f"conv.norm.{part}")
            for part in ("weight", "bias", "running_mean", "running_var")
        )
        gain = weight / np.sqrt(variance + _EPSILON)
        filters = self._floats("conv.depthwise_conv.weight", shape).mT * gain[:, None, None]
        shift = bias + (self._bias("conv.depthwise_conv") - mean) * gain
        gate, value = self._matrix("conv.gate"), self._matrix("conv.value")
        gated = self._ops.gated(self._norm("norm_conv"), gate, value, "sigmoid")
        mixed = self._ops.depthwise(gated, filters, shift, "silu")
        self._ops.linear(mixed, self._matrix("conv.pointwise_conv2"), add_to=self._x)

    def _norm(self, name: str, out: Buffer | None = None) -> Buffer:
        norm = Norm(self._floats(f"{name}.weight"), _EPSILON, self._floats(f"{name}.bias"))
        return self._ops.norm(self._x, norm, out=out)

    def _matrix(self, name: str, outputs: int = 0, inputs: int = 0) -> Matrix:
        shape = (outputs or self._x.width, inputs or self._x.width)
        return self._weights.matrix(f"{self._at}.{name}", shape)

    def _floats(self, name: str, shape: tuple[int, ...] = ()) -> Array:
        return self._weights.tensors.floats(f"{self._at}.{name}", shape or (self._x.width,))

    def _bias(self, name: str) -> Array | int:
        present = f"{self._at}.{name}.bias" in self._weights.tensors
        return self._floats(f"{name}.bias") if present else 0


class Conformer:
    def __init__(self, pool: Pool, checkpoint: Checkpoint, longest: int) -> None:
        """For sequences of up to `longest` frames."""
        config = checkpoint.encoder
        self.depth: int = config["num_hidden_layers"]
        self._width, heads = config["hidden_size"], config["num_attention_heads"]
        self._layout = KVLayout(1, heads, self._width // heads, checkpoint.exact)
        self._caches: list[KVCache] = []  # every block writes over the last one's
        self._distances = self._keys_of_distances(pool, checkpoint, longest)
        ops = GemmBuilder("int8") if checkpoint.in_spans else Builder(narrow=True)
        x, (kv,) = ops.argument(self._width), ops.cache(self._layout)
        for index, distances in enumerate(ops.cache(self._distances.layout)):
            _Block(ops, x, checkpoint, index).add(kv, distances)
            ops.mark()
        self._program = ops.build(pool)

    def run_block(self, index: int, sequences: Sequence[Array]) -> list[Array]:
        """Each is [frames, width], and they share one read of the weights."""
        lengths = [len(sequence) for sequence in sequences]
        x = np.concatenate(sequences, out=aligned_empty((sum(lengths), self._width)))
        self._caches += [KVCache(self._layout) for _ in lengths[len(self._caches) :]]
        batch = []
        for length, cache in zip(lengths, self._caches, strict=False):
            cache.reserve(length)
            batch.append(Rows(length, [cache, self._distances]))
        self._program.run([x], batch, index)
        return np.split(x, np.cumsum(lengths[:-1], dtype=int))

    def _keys_of_distances(self, pool: Pool, checkpoint: Checkpoint, longest: int) -> KVCache:
        """They depend on no input, so they are made once."""
        layout = KVLayout(self.depth, self._layout.heads, self._layout.head_size, checkpoint.exact)
        ops = GemmBuilder("int8") if checkpoint.in_spans else Builder()
        x = ops.argument(self._width)
        for index, distances in enumerate(ops.cache(layout)):
            _Block(ops, x, checkpoint, index).store_distances(distances)
        frequencies = 10_000 ** -(np.arange(0, self._width, 2) / self._width)
        angles = np.outer(np.arange(longest - 1, -longest, -1), frequencies)
        sinusoids = np.stack([np.sin(angles), np.cos(angles)], axis=-1, dtype=np.float32)
        cache = KVCache(layout, count := len(angles))
        ops.build(pool).run([sinusoids.reshape(count, -1)], [Rows(count, [cache])])
        cache.length = count
        return cache
