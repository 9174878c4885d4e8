"""A Llama, Qwen2 or Qwen3 decoder on the C core."""

import math
import mmap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from corestage_runtime.arrays import Array
from corestage_runtime.ops.native import PANEL, CLayer, CModel, CRow, Pool, address, library
from corestage_runtime.weights.matrices import Matrix, Weights
from corestage_stages import InvalidRequest


@dataclass(eq=False)
class Cache:
    """One sequence's keys and values."""

    data: Array
    """[layers, 2, key/value heads, capacity, head size]."""
    length: int = 0
    forgotten: int = 0
    """Positions before the first that it holds."""

    @property
    def capacity(self) -> int:
        return int(self.data.shape[3])

    def keep_last(self, count: int) -> None:
        dropped = max(0, self.length - count)
        self.data[:, :, :, : self.length - dropped] = self.data[:, :, :, dropped : self.length]
        self.length, self.forgotten = self.length - dropped, self.forgotten + dropped


class Decoder:
    def __init__(
        self, pool: Pool, weights: Weights, prefix: str, config: Mapping[str, Any], window: int = 0
    ) -> None:
        """`config` is a transformers config, and `prefix` what precedes `layers.0`."""
        self._pool = pool
        self.width: int = config["hidden_size"]
        depth, heads = config["num_hidden_layers"], config["num_attention_heads"]
        kv_heads = config.get("num_key_value_heads") or heads
        size = config.get("head_dim") or self.width // heads
        hidden = config["intermediate_size"]
        if config.get("hidden_act", "silu") != "silu" or config.get("use_sliding_window"):
            raise InvalidRequest("only SiLU models without a sliding window are supported")
        if size % PANEL or heads % kv_heads or depth < 1:
            raise InvalidRequest(f"{heads} heads of {size} over {kv_heads} are not supported")
        self._cache_shape = (depth, 2, kv_heads, size)
        self.bytes_per_position = 4 * math.prod(self._cache_shape)
        self.matrices: list[Matrix] = []
        self._vectors = [_frequencies(config, size)]  # kept alive for the C core

        def matrix(name: str, outputs: int, inputs: int) -> object:
            self.matrices.append(found := weights.matrix(name, (outputs, inputs)))
            return found.c

        def norm(name: str, length: int, required: bool = True) -> int | None:
            if not required and f"{name}.weight" not in weights.tensors:
                return None
            self._vectors.append(found := weights.tensors.floats(f"{name}.weight", (length,)))
            return address(found)

        def layer(at: str) -> CLayer:
            return CLayer(
                matrix(f"{at}.self_attn.q_proj", heads * size, self.width),
                matrix(f"{at}.self_attn.k_proj", kv_heads * size, self.width),
                matrix(f"{at}.self_attn.v_proj", kv_heads * size, self.width),
                matrix(f"{at}.self_attn.o_proj", self.width, heads * size),
                matrix(f"{at}.mlp.gate_proj", hidden, self.width),
                matrix(f"{at}.mlp.up_proj", hidden, self.width),
                matrix(f"{at}.mlp.down_proj", self.width, hidden),
                norm(f"{at}.input_layernorm", self.width),
                norm(f"{at}.post_attention_layernorm", self.width),
                norm(f"{at}.self_attn.q_norm", size, required=False),
                norm(f"{at}.self_attn.k_norm", size, required=False),
            )

        layers = (CLayer * depth)(*(layer(f"{prefix}.layers.{i}") for i in range(depth)))
        vectors = (norm(f"{prefix}.norm", self.width), address(self._vectors[0]))
        sizes = (depth, self.width, heads, kv_heads, size, window)
        self._model = CModel(layers, *vectors, *sizes, config["rms_norm_eps"])

    def new_cache(self, capacity: int) -> Cache:
        """Memory is taken from the system only as positions are written."""
        *lanes, size = self._cache_shape
        floats = capacity * self.bytes_per_position // 4
        # Not numpy's allocator: its huge pages would make the whole of a cache resident at once.
        pages = mmap.mmap(-1, 4 * floats, flags=mmap.MAP_PRIVATE)
        return Cache(np.frombuffer(pages, np.float32).reshape(*lanes, capacity, size))

    def step(
        self, feeds: Sequence[tuple[Cache, Array]], head: Matrix | None = None
    ) -> tuple[Array, Array]:
        """Add [rows, width] embeddings to each cache, in one pass over the weights.

        Gives every row's final state, and the head's logits for the last row of each feed.
        """
        rows = []
        for cache, embedded in feeds:
            end = cache.length + len(embedded)
            shape = (*cache.data.shape[:3], cache.data.shape[4])
            if shape != self._cache_shape or not cache.length < end <= cache.capacity:
                raise ValueError(f"{len(embedded)} rows do not fit this cache")
            where = address(cache.data), cache.capacity
            slots = range(cache.length, end)
            rows += [CRow(*where, slot, cache.forgotten + slot, slot == end - 1) for slot in slots]
        x = np.concatenate([embedded for _, embedded in feeds], dtype=np.float32)
        if x.shape != (len(rows), self.width) or (head and head.inputs != self.width):
            raise ValueError(f"rows and the head must be {self.width} wide")
        x = np.ascontiguousarray(x)
        logits = np.empty((len(feeds), head.outputs if head else 0), np.float32)
        table = (CRow * len(rows))(*rows)
        arguments = (table, len(rows), address(x), head and head.c, address(logits))
        if library().cs_step(self._pool, self._model, *arguments):
            raise MemoryError
        for cache, embedded in feeds:
            cache.length += len(embedded)
        return x, logits


def _frequencies(config: Mapping[str, Any], size: int) -> Array:
    """Radians per position, for each pair in a head."""
    rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
    theta = np.float32(rope.get("rope_theta") or config.get("rope_theta", 10_000))
    plain = 1 / theta ** (np.arange(0, size, 2, dtype=np.float32) / size)
    match rope.get("rope_type") or rope.get("type") or "default":
        case "default":
            scaled = plain
        case "llama3":  # long wavelengths are stretched, short ones kept, and the rest blended
            turns = rope["original_max_position_embeddings"] * plain / (2 * np.pi)
            kept = np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [0, 1])
            scaled = plain * (kept + (1 - kept) / rope["factor"])
        case other:
            raise InvalidRequest(f"rotary embeddings of type {other!r} are not supported")
    return np.asarray(scaled, np.float32)
