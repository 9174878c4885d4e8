"""The codec's decoder: codes to audio. Nothing in it looks ahead, so it can stream exactly."""

import math
import re
from collections.abc import Iterator

import numpy as np

from corestage_qwen3_tts.checkpoint import Codec, codebook
from corestage_qwen3_tts.stream import Stream
from corestage_runtime import (
    Array,
    Blocks,
    Convolution,
    Decoder,
    Filters,
    InputActivation,
    Linear,
    Pool,
    Snake,
    Tensors,
    Weights,
    aligned_empty,
    llama_layers,
)
from corestage_stages import Samples

MOST_FRAMES = 12  # in one call
_MOST_TRANSFORMED = 128  # frames in one step, when no audio is wanted
_DILATIONS = (1, 3, 9)


class Waveform:
    def __init__(self, codec: Codec, pool: Pool) -> None:
        config = codec.config
        modules = (__name__, Codec.__module__)
        self._tensors = t = Tensors.derived(
            "qwen3-tts-vocoder", codec.files, modules, lambda: _prepare(codec)
        )
        self.convolutions: list[tuple[Convolution, int]] = []
        """Each with how many rows it reads per frame."""
        rows = 1

        def snake(name: str) -> Snake:
            return Snake(np.exp(t[f"{name}.alpha"]), 1 / (np.exp(t[f"{name}.beta"]) + 1e-9))

        def layer(
            name: str, activation: InputActivation = "identity", dilation: int = 1
        ) -> Convolution:
            nonlocal rows
            filters = Filters.read(t, name)
            made = Convolution(pool, filters, activation, dilation=dilation, causal=True)
            self.convolutions.append((made, rows))
            rows *= filters.stride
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
                layer(f"upsample.{i}.0.conv"),
                layer(f"upsample.{i}.1.pwconv1"),
                layer(f"upsample.{i}.1.pwconv2", "gelu"),
            )
            for i in range(len(config["upsampling_ratios"]))
        ]

        def unit(name: str, dilation: int) -> tuple[Convolution, Convolution]:
            wide = layer(f"{name}.conv1.conv", snake(f"{name}.act1"), dilation)
            return wide, layer(f"{name}.conv2.conv", snake(f"{name}.act2"))

        depth = len(config["upsample_rates"])
        self._first = layer("decoder.0.conv")
        self._blocks = [
            (
                layer(f"decoder.{i}.block.1.conv", snake(f"decoder.{i}.block.0")),
                [unit(f"decoder.{i}.block.{j}", d) for j, d in enumerate(_DILATIONS, start=2)],
            )
            for i in range(1, depth + 1)
        ]
        self._last = layer(f"decoder.{depth + 2}.conv", snake(f"decoder.{depth + 1}"))

        reach = sum(layer.reach / rows for layer, rows in self.convolutions[1:])
        for name, _, expand, _ in self._doublings:
            reach += (len(t[f"{name}.dwconv.conv.weight"]) - 1) / dict(self.convolutions)[expand]
        self._reach = math.ceil(reach)
        """How many earlier frames the layers after the transformer see."""

    def start(self) -> Stream:
        return Stream(self.transformer.new_cache(0))

    def decode(self, stream: Stream, codes: Array) -> Samples:
        """[frames, groups] -> samples."""
        return self._render(stream, self._transform(stream, codes))

    def prime(self, stream: Stream, codes: Array) -> Iterator[None]:
        """Leave the stream as decoding would, in short steps. Most frames need not be rendered."""
        unheard, heard = codes[: -self._reach], codes[-self._reach :]
        for start in range(0, len(unheard), _MOST_TRANSFORMED):
            self._transform(stream, unheard[start : start + _MOST_TRANSFORMED])
            yield
        if len(heard):
            self.decode(stream, heard)

    def _transform(self, stream: Stream, codes: Array) -> Array:
        vectors = self._books[np.arange(self.groups), codes]
        x = self._mix[0](vectors[:, 0])
        x += self._mix[1](vectors[:, 1:].sum(axis=1))
        x = stream.convolve(self._pre, x)

        stream.cache.forget_before(stream.cache.length + 1 - self._window)
        return self._widen(self.transformer.extend(stream.cache, self._narrow(x)))

    def _render(self, stream: Stream, x: Array) -> Samples:
        for name, double, expand, contract in self._doublings:
            x = double(x)
            x = contract(expand(self._smooth(stream, name, x)), residual=x)

        x = stream.convolve(self._first, x)
        for upsample, units in self._blocks:
            x = stream.convolve(upsample, x)
            inner = aligned_empty(x.shape)
            for wide, narrow in units:
                narrow(stream.convolve(wide, x, out=inner), add_to=x)
        return np.clip(stream.convolve(self._last, x)[:, 0], -1, 1)

    def _smooth(self, stream: Stream, name: str, x: Array) -> Array:
        """A ConvNeXt block's depthwise convolution and layer norm."""
        t = self._tensors
        taps = t[f"{name}.dwconv.conv.weight"]
        padded = np.concatenate([stream.history(name, x, len(taps) - 1), x])
        y = t[f"{name}.dwconv.conv.bias"] + sum(
            w * padded[i:][: len(x)] for i, w in enumerate(taps)
        )
        y = (y - y.mean(axis=1, keepdims=True)) / np.sqrt(y.var(axis=1, keepdims=True) + 1e-6)
        return np.asarray(y * t[f"{name}.norm.weight"] + t[f"{name}.norm.bias"])


def _prepare(codec: Codec) -> Iterator[tuple[str, Array]]:
    """The decoder's tensors in the layouts that we read, with learned scales folded in."""
    stored = Tensors.stored(codec.files[:1])  # its own mapping, which ends with the packing
    t = {n.removeprefix("decoder."): stored.floats(n) for n in stored if n.startswith("decoder.")}

    books = [
        "first.vq.layers.0",
        *(f"rest.vq.layers.{i}" for i in range(codec.config["num_quantizers"] - 1)),
    ]
    names = [f"decoder.quantizer.rvq_{book}._codebook" for book in books]
    yield "codebooks", np.stack([codebook(stored, name, "embedding_sum") for name in names])

    scales = {
        "self_attn.o_proj.weight": "self_attn_layer_scale.scale",
        "mlp.down_proj.weight": "mlp_layer_scale.scale",
        "pwconv2.weight": "gamma",
        "pwconv2.bias": "gamma",
    }
    for name in t:
        for ending, scale in scales.items():
            if name.endswith(ending):
                t[name] = (t[name].T * t[name.removesuffix(ending) + scale]).T
    for name, tensor in t.items():
        layer, _, part = name.rpartition(".")
        if name.endswith("dwconv.conv.weight"):
            yield name, tensor[:, 0].T
        elif re.search(r"(?<!dwconv)\.conv$|pwconv\d$", layer):
            if part == "weight":
                yield from _filters(layer, np.atleast_3d(tensor), t[f"{layer}.bias"]).entries(layer)
        elif re.fullmatch(r"quantizer\..*output_proj\.weight", name):
            yield name, tensor[:, :, 0]
        elif not name.startswith("quantizer."):
            yield name, tensor


def _filters(layer: str, weight: Array, bias: Array) -> Filters:
    if re.fullmatch(r"upsample\.\d+\.0\.conv", layer):
        return Filters.transposed(weight, bias, weight.shape[2])
    if layer.endswith(".block.1.conv"):
        return Filters.transposed(weight, bias, weight.shape[2] // 2)
    return Filters.of(weight, bias, plain=layer == "decoder.0.conv")  # it has 4 rows a frame
