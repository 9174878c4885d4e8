"""The codec's decoder: codes to audio. Nothing in it looks ahead, so it can stream exactly."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from corestage_qwen3_tts.checkpoint import Codec
from corestage_runtime.arrays import Array
from corestage_runtime.decoding.blocks import Blocks, llama_layers
from corestage_runtime.decoding.decoder import Decoder, Feed
from corestage_runtime.native import HEADER, Pool, aligned_empty
from corestage_runtime.ops import winograd
from corestage_runtime.ops.builder import Linear
from corestage_runtime.ops.convolution import (
    Convolution,
    Snake,
    pack_convolution,
    pack_winograd,
    untranspose,
)
from corestage_runtime.ops.kv_cache import KVCache
from corestage_runtime.weights.matrices import Weights
from corestage_runtime.weights.tensors import Tensors
from corestage_stages import Samples

MOST_FRAMES = 12  # in one call
_DILATIONS = (1, 3, 9)


@dataclass(eq=False)
class Stream:
    """What one utterance carries from call to call."""

    cache: KVCache
    histories: dict[object, Array] = field(default_factory=dict)

    def prepend_history(self, layer: object, x: Array, reach: int) -> Array:
        """Fill the first `reach` rows of x with the layer's earlier input, zero at the start."""
        x[:reach] = self.histories.get(layer, 0)
        self.histories[layer] = x[len(x) - reach :].copy()
        return x

    def convolve(self, layer: Convolution, x: Array, **how: Any) -> Array:
        return layer(self.prepend_history(layer, x, layer.reach), **how)


class Waveform:
    def __init__(self, codec: Codec, pool: Pool) -> None:
        config = codec.config
        modules = (__name__, Convolution.__module__, winograd.__name__, HEADER)
        self._tensors = t = Tensors.derived(
            "qwen3-tts-vocoder", codec.files, modules, lambda: _prepare(codec)
        )
        self.convolutions: list[tuple[Convolution, int]] = []
        """Each with how many rows it reads per frame."""
        rows = 1

        def snake(name: str) -> Snake:
            return np.exp(t[f"{name}.alpha"]), 1 / (np.exp(t[f"{name}.beta"]) + 1e-9)

        def layer(name: str, activation: Any = None, **how: int) -> Convolution:
            nonlocal rows
            made = Convolution(pool, t[f"{name}.weight"], t[f"{name}.bias"], activation, **how)
            self.convolutions.append((made, rows))
            rows *= how.get("stride", 1)
            return made

        weights = Weights(t)
        self._books = t["codebooks"]
        self.groups, self.codebook_size = self._books.shape[:2]
        self._mix = [
            Linear(pool, weights.matrix(f"quantizer.rvq_{p}.output_proj"))
            for p in ("first", "rest")
        ]
        self._pre = layer("pre_conv.conv")
        self._window: int = config["sliding_window"]
        self._narrow, self._widen = (
            Linear(pool, weights.matrix(f"pre_transformer.{p}_proj")) for p in ("input", "output")
        )
        net = Blocks(weights, "pre_transformer", config, exact=True)
        self.transformer = Decoder(pool, llama_layers(net, window=lambda layer: self._window))
        self._doublings = [
            (
                f"upsample.{i}.1",
                layer(f"upsample.{i}.0.conv", stride=ratio),
                layer(f"upsample.{i}.1.pwconv1", "gelu"),
                layer(f"upsample.{i}.1.pwconv2"),
            )
            for i, ratio in enumerate(config["upsampling_ratios"])
        ]

        # Each layer applies the Snake that the model has at the start of the next.
        rates = config["upsample_rates"]
        entries = [
            *(f"decoder.{i + 1}.block.0" for i in range(len(rates))),
            f"decoder.{len(rates) + 1}",
        ]
        self._tail = [(layer("decoder.0.conv", snake(entries[0])), "")]
        for i, rate in enumerate(rates, start=1):
            units = [f"decoder.{i}.block.{j + 2}" for j in range(len(_DILATIONS))]
            snakes = [*(snake(f"{unit}.act1") for unit in units), snake(entries[i])]
            self._tail.append(
                (layer(f"decoder.{i}.block.1.conv", snakes[0], stride=rate), "starts")
            )
            for unit, dilation, after in zip(units, _DILATIONS, snakes[1:], strict=True):
                wide = layer(f"{unit}.conv1.conv", snake(f"{unit}.act2"), dilation=dilation)
                self._tail += [(wide, ""), (layer(f"{unit}.conv2.conv", after), "adds")]
        self._tail.append((layer(f"decoder.{len(rates) + 2}.conv"), ""))

    def start(self) -> Stream:
        return Stream(self.transformer.new_cache(0))

    def decode(self, stream: Stream, codes: Array) -> Samples:
        """[frames, groups] -> samples."""
        vectors = self._books[np.arange(self.groups), codes]
        x = self._mix[0](vectors[:, 0])
        x += self._mix[1](vectors[:, 1:].sum(axis=1))
        x = stream.convolve(self._pre, _with_lead(x, self._pre.reach))

        stream.cache.forget_before(stream.cache.length + 1 - self._window)
        stream.cache.reserve(stream.cache.length + len(x))
        x = self._widen(self.transformer.step([Feed(stream.cache, self._narrow(x))]))

        for name, double, expand, contract in self._doublings:
            x = double(x)
            x = contract(expand(self._smooth(stream, name, x)), residual=x)

        x, trunk = _with_lead(x, self._tail[0][0].reach), None
        leads = [*(layer.reach for layer, _ in self._tail[1:]), 0]
        for (layer, role), lead in zip(self._tail, leads, strict=True):
            if role == "starts":  # a block's residual trunk
                trunk = aligned_empty(layer.output_shape(x))
            residual, plain = trunk if role == "adds" else None, trunk if role else None
            x = stream.convolve(layer, x, lead=lead, residual=residual, plain=plain)
        return np.clip(x[:, 0], -1, 1)

    def _smooth(self, stream: Stream, name: str, x: Array) -> Array:
        """A ConvNeXt block's depthwise convolution and layer norm."""
        t = self._tensors
        taps = t[f"{name}.dwconv.conv.weight"]
        padded = stream.prepend_history(name, _with_lead(x, len(taps) - 1), len(taps) - 1)
        y = t[f"{name}.dwconv.conv.bias"] + sum(
            w * padded[i:][: len(x)] for i, w in enumerate(taps)
        )
        y = (y - y.mean(axis=1, keepdims=True)) / np.sqrt(y.var(axis=1, keepdims=True) + 1e-6)
        return np.asarray(y * t[f"{name}.norm.weight"] + t[f"{name}.norm.bias"])


def _with_lead(x: Array, rows: int) -> Array:
    return np.pad(x, ((rows, 0), (0, 0)))


def _prepare(codec: Codec) -> Iterator[tuple[str, Array]]:
    """The decoder's tensors in the layouts that we read, with learned scales folded in."""
    stored = Tensors.stored(codec.files[:1])  # its own mapping, which ends with the packing
    t = {n.removeprefix("decoder."): stored.floats(n) for n in stored if n.startswith("decoder.")}

    def codebook(at: str) -> Array:
        return np.asarray(
            t[f"{at}.embedding_sum"] / np.maximum(t[f"{at}.cluster_usage"], 1e-5)[:, None]
        )

    books = [
        "first.vq.layers.0",
        *(f"rest.vq.layers.{i}" for i in range(codec.config["num_quantizers"] - 1)),
    ]
    yield "codebooks", np.stack([codebook(f"quantizer.rvq_{book}._codebook") for book in books])

    scales = {
        "self_attn.o_proj.weight": "self_attn_layer_scale.scale",
        "mlp.down_proj.weight": "mlp_layer_scale.scale",
        "pwconv2.weight": "gamma",
        "pwconv2.bias": "gamma",
    }
    for name, tensor in t.items():
        for ending, scale in scales.items():
            if name.endswith(ending):
                tensor = (tensor.T * t[name.removesuffix(ending) + scale]).T
        if re.fullmatch(r"upsample\.\d+\.0\.conv\.weight", name):
            yield name, pack_convolution(untranspose(tensor, tensor.shape[2]))
        elif name.endswith(".block.1.conv.weight"):
            yield name, pack_convolution(untranspose(tensor, tensor.shape[2] // 2))
        elif name.endswith("dwconv.conv.weight"):
            yield name, tensor[:, 0].T
        elif name.endswith(".conv1.conv.weight"):  # most of the work
            yield name, pack_winograd(tensor)
        elif re.search(r"(\.conv|pwconv\d)\.weight$", name):
            yield name, pack_convolution(np.atleast_3d(tensor))
        elif re.fullmatch(r"quantizer\..*output_proj\.weight", name):
            yield name, tensor[:, :, 0]
        elif not name.startswith("quantizer."):
            yield name, tensor
