"""The codec's encoder (Mimi): a recording to codes. It is causal, so it runs in pieces."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from corestage_qwen3_tts.checkpoint import Codec, codebook
from corestage_qwen3_tts.stream import Stream
from corestage_runtime import (
    Array,
    Blocks,
    Buffer,
    Convolution,
    Decoder,
    Filters,
    Linear,
    Matrix,
    Norm,
    Pool,
    Script,
    Tensors,
    Weights,
)
from corestage_stages import Samples, State

_PIECE_FRAMES = 12  # in one step
_LAST_STRIDE = 2  # from the transformer's positions to frames
_TRANSFORMER = "encoder.encoder_transformer"


class AudioEncoder:
    """Each part is loaded by the step that first needs it."""

    def __init__(self, codec: Codec, pool: Pool) -> None:
        self._codec, self._pool, self._tensors = codec, pool, codec.tensors
        self._config = codec.encoder_config
        self._strides: list[int] = self._config["upsampling_ratios"][::-1]
        self._convolutions: dict[str, Convolution] = {}

    def encode(self, samples: Samples) -> Script[Array]:
        """Gives [frames, groups]. A last part of a frame counts as a whole one."""
        stream, codes = Stream(self._transformer.new_cache(0)), []
        size = _PIECE_FRAMES * round(self._codec.sample_rate / self._codec.frame_rate)
        for start in range(0, len(samples), size):
            yield State.RUNNING
            x = self._features(stream, samples[start : start + size, None])
            yield State.RUNNING
            x = self._transformer.extend(stream.cache, x)
            codes.append(self._quantize(self._downsample(stream, x)))
        return np.concatenate(codes)

    def _features(self, stream: Stream, x: Array) -> Array:
        """[samples, 1] -> [positions, width]."""
        at = "encoder.encoder.layers"
        x = self._convolve(stream, f"{at}.0", x)
        for i, stride in enumerate(self._strides):
            hidden = self._convolve(stream, f"{at}.{3 * i + 1}.block.1", _elu(x))
            x += self._convolve(stream, f"{at}.{3 * i + 1}.block.3", _elu(hidden))
            x = np.pad(_elu(x), ((0, -len(x) % stride), (0, 0)))
            x = self._convolve(stream, f"{at}.{3 * i + 3}", x, stride)
        return self._convolve(stream, f"{at}.{3 * len(self._strides) + 2}", _elu(x))

    def _downsample(self, stream: Stream, x: Array) -> Array:
        """Unlike the other convolutions, this one repeats the signal's ends."""
        name = "encoder.downsample"
        stream.histories.setdefault(name, np.tile(x[:1], _LAST_STRIDE))
        x = np.pad(x, ((0, -len(x) % _LAST_STRIDE), (0, 0)), mode="edge")
        return self._convolve(stream, name, x, _LAST_STRIDE)

    def _convolve(self, stream: Stream, name: str, x: Array, stride: int = 1) -> Array:
        """A strided convolution is a plain one over rows that each hold `stride` of x's."""
        if name not in self._convolutions:
            weight = self._tensors.floats(f"{name}.conv.weight")
            filters = Filters.strided(weight, self._tensors.optional(f"{name}.conv.bias"), stride)
            self._convolutions[name] = Convolution(self._pool, filters, causal=True)
        x = np.ascontiguousarray(x, np.float32).reshape(len(x) // stride, -1)
        layer = self._convolutions[name]
        return layer(x, history=stream.history(name, x, layer.reach))

    @cached_property
    def _transformer(self) -> Decoder:
        """It sees the whole recording: on a CPU, the makers' package ignores `sliding_window`."""
        weights = Weights(Tensors(self._scaled_layers()))
        net = Blocks(weights, _TRANSFORMER, self._config, exact=True)
        x, angles = net.x, net.angles(self._config)

        def norm(name: str) -> Buffer:
            weight, bias = (self._tensors.floats(f"{name}.{part}") for part in ("weight", "bias"))
            return net.ops.norm(x, Norm(weight, self._config.get("norm_eps", 1e-5), bias))

        for layer in net.layers:
            at = f"{_TRANSFORMER}.{layer.name}"
            net.attention(norm(f"{at}.input_layernorm"), layer, angles, add_to=x)
            normed = norm(f"{at}.post_attention_layernorm")
            hidden = net.ops.linear(normed, weights.matrix(f"{at}.mlp.fc1"), "gelu")
            net.ops.linear(hidden, weights.matrix(f"{at}.mlp.fc2"), add_to=x)
        return Decoder(self._pool, net)

    def _scaled_layers(self) -> Iterator[tuple[str, Array]]:
        """The transformer's tensors, with its learned scales folded in."""
        scales = {
            "self_attn.o_proj.weight": "self_attn_layer_scale.scale",
            "mlp.fc2.weight": "mlp_layer_scale.scale",
        }
        for name in (name for name in self._tensors if name.startswith(_TRANSFORMER)):
            tensor = self._tensors.floats(name)
            for ending, scale in scales.items():
                if name.endswith(ending):
                    factors = self._tensors.floats(name.removesuffix(ending) + scale)
                    tensor = tensor * factors[:, None]
            yield name, tensor

    def _quantize(self, x: Array) -> Array:
        codes = []
        for quantizer in self._quantizers:
            codes += quantizer.encode(x)
        return np.array(codes, np.int32).T

    @cached_property
    def _quantizers(self) -> list["_Quantizer"]:
        """The first code is found apart from the rest. The talker uses only the first groups."""
        counts = {"semantic": 1, "acoustic": self._codec.config["num_quantizers"] - 1}
        return [
            _Quantizer(self._pool, self._tensors, f"{kind}_residual_vector_quantizer", count)
            for kind, count in counts.items()
        ]


class _Quantizer:
    """Each codebook's nearest vector to what those before it have left."""

    def __init__(self, pool: Pool, tensors: Tensors, name: str, count: int) -> None:
        at = f"encoder.quantizer.{name}"
        self._project = Linear(pool, Matrix.of(tensors.floats(f"{at}.input_proj.weight")[:, :, 0]))
        books = [codebook(tensors, f"{at}.layers.{i}.codebook", "embed_sum") for i in range(count)]
        # The nearest vector v to x has the greatest x·v - |v|² / 2.
        self._closeness = [
            Linear(pool, Matrix.of(book).with_bias(np.einsum("ij,ij->i", book, book) / -2))
            for book in books
        ]

    def encode(self, x: Array) -> list[Array]:
        residual, codes = self._project(x), []
        for closeness in self._closeness:
            codes.append(closeness(residual).argmax(axis=1))
            residual -= closeness.matrix.data[codes[-1]]
        return codes


def _elu(x: Array) -> Array:
    return np.asarray(np.maximum(x, np.exp(np.minimum(x, 0)) - 1))
