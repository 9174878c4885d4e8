"""Whisper's two stacks of layers as programs."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from corestage_runtime import (
    Array,
    Buffer,
    Builder,
    GemmBuilder,
    KVCache,
    KVLayer,
    KVLayout,
    Linear,
    Matrix,
    Norm,
    Pool,
    Rows,
    Weights,
    aligned_empty,
)
from corestage_whisper.checkpoint import HEAD, Checkpoint, Shape

_EPSILON = 1e-5
_CROSS_LAYERS = 6  # in one step: about the work of one of the encoder's layers

Attend = Callable[[Buffer, Buffer, Buffer], Buffer]
"""From queries, keys and values to the mixed values."""


class _Blocks:
    """The parts of one stack, named as in transformers. `x` is the residual stream."""

    def __init__(self, ops: Builder, weights: Weights, prefix: str, shape: Shape) -> None:
        self.ops, self._weights, self._prefix, self._shape = ops, weights, prefix, shape
        self.x = self.ops.argument(shape.width)

    def norm(self, name: str, out: Buffer | None = None) -> Buffer:
        weight, bias = (
            self._weights.tensors.floats(f"{self._prefix}.{name}.{part}", (self._shape.width,))
            for part in ("weight", "bias")
        )
        return self.ops.norm(self.x, Norm(weight, _EPSILON, bias), out=out)

    def project(self, x: Buffer, at: str, parts: str) -> list[Buffer]:
        return self.ops.linears(x, *(self._matrix(f"{at}.{part}_proj") for part in parts))

    def add_self_attention(self, layer: int, attend: Attend) -> None:
        at = f"layers.{layer}.self_attn"
        mixed = attend(*self.project(self.norm(f"{at}_layer_norm"), at, "qkv"))
        self.ops.linear(mixed, self._matrix(f"{at}.out_proj"), add_to=self.x)

    def through_cache(self, kv: KVLayer, causal: bool) -> Attend:
        def attend(queries: Buffer, keys: Buffer, values: Buffer) -> Buffer:
            self.ops.store(keys, values, kv)
            return self.ops.attend(queries, kv, causal=causal)

        return attend

    def add_cross_attention(self, layer: int, kv: KVLayer, watched: Sequence[int]) -> None:
        at = f"layers.{layer}.encoder_attn"
        (queries,) = self.project(self.norm(f"{at}_layer_norm"), at, "q")
        mixed = self.ops.attend(queries, kv, causal=False, watched=watched)
        self.ops.linear(mixed, self._matrix(f"{at}.out_proj"), add_to=self.x)

    def add_feed_forward(self, layer: int) -> None:
        at, size = f"layers.{layer}", self._shape.hidden
        normed = self.norm(f"{at}.final_layer_norm")
        hidden = self.ops.linear(normed, self._matrix(f"{at}.fc1", outputs=size), "gelu")
        self.ops.linear(hidden, self._matrix(f"{at}.fc2", inputs=size), add_to=self.x)

    def _matrix(self, name: str, outputs: int = 0, inputs: int = 0) -> Matrix:
        shape = (outputs or self._shape.width, inputs or self._shape.width)
        return self._weights.matrix(f"{self._prefix}.{name}", shape)


def _audio_builder(checkpoint: Checkpoint) -> Builder:
    return GemmBuilder("int8") if checkpoint.in_spans else Builder(narrow=True)


class EncoderLayers:
    """A section for each layer, so that a long window can yield to other requests."""

    def __init__(self, pool: Pool, checkpoint: Checkpoint) -> None:
        shape, ops = checkpoint.encoder, _audio_builder(checkpoint)
        net = _Blocks(ops, checkpoint.for_audio, "model.encoder", shape)
        bias = ops.argument(1)
        self._caches: list[KVCache] = []
        attend: Attend
        if isinstance(ops, GemmBuilder):
            attend = partial(ops.attend_to_all, head_size=HEAD, bias=bias)
        else:  # every layer writes over the last one's keys and values
            self._caches.append(cache := KVCache(KVLayout(1, shape.heads, HEAD, checkpoint.exact)))
            (kv,) = ops.cache(cache.layout)
            attend = net.through_cache(kv, causal=False)
        for layer in range(shape.depth):
            net.add_self_attention(layer, attend)
            net.add_feed_forward(layer)
            ops.mark()
        net.norm("layer_norm", out=net.x)
        self._program = ops.build(pool)

    def run(self, x: Array, section: int, bias: Array | None) -> None:
        """In place. The section after the last layer is the final norm."""
        for cache in self._caches:
            cache.reserve(len(x))
            cache.set_bias(bias)
        column = np.zeros(len(x), np.float32) if bias is None else bias.astype(np.float32)
        self._program.run([x, column[:, None]], [Rows(len(x), self._caches)], section)


class Decoder:
    def __init__(self, pool: Pool, checkpoint: Checkpoint) -> None:
        shape, weights = checkpoint.decoder, checkpoint.weights
        self.width, self.watched = shape.width, len(checkpoint.alignment_heads)
        self._layout = KVLayout(shape.depth, shape.heads, HEAD, checkpoint.exact)
        places = np.full((shape.depth, shape.heads), -1)
        for place, (layer, head) in enumerate(checkpoint.alignment_heads):
            places[layer, head] = place

        net = _Blocks(Builder(narrow=True), weights, "model.decoder", shape)
        own, cross = net.ops.cache(self._layout), net.ops.cache(self._layout)
        for layer in range(shape.depth):
            net.add_self_attention(layer, net.through_cache(own[layer], causal=True))
            net.add_cross_attention(layer, cross[layer], places[layer].tolist())
            net.add_feed_forward(layer)
        net.norm("layer_norm", out=net.x)
        self._layers = net.ops.build(pool)

        net = _Blocks(_audio_builder(checkpoint), checkpoint.for_audio, "model.decoder", shape)
        for layer, kv in enumerate(net.ops.cache(self._layout)):
            keys, values = net.project(net.x, f"layers.{layer}.encoder_attn", "kv")
            net.ops.store(keys, values, kv)
            if (layer + 1) % _CROSS_LAYERS == 0:
                net.ops.mark()
        self.cross_kv = net.ops.build(pool)
        """Stores the keys and values of the encoder's output, a few layers to a section."""

        tied = checkpoint.config.get("tie_word_embeddings", True)
        table = (checkpoint.config["vocab_size"], shape.width)
        matrix = weights.matrix("model.decoder.embed_tokens" if tied else "proj_out", table)
        self.head = Linear(pool, matrix)

    def new_cache(self, capacity: int, bias: Array | None = None) -> KVCache:
        return KVCache(self._layout, capacity, bias)

    def run(self, embedded: Sequence[Array], batch: Sequence[Rows]) -> Array:
        """Every row's final state. Each sequence has its own cache, and then the encoder's."""
        x = aligned_empty((sum(rows.count for rows in batch), self.width))
        self._layers.run([np.concatenate(embedded, out=x)], batch)
        for rows in batch:
            rows.caches[0].length += rows.count
        return x
