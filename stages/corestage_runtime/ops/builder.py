"""Describe a model as operations on rows. Every shape is checked here, once.

A builder fuses as it goes: whatever makes a buffer also quantises it if an integer matrix reads it,
and a product writes no floats that nothing reads.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np

from corestage_runtime.arrays import Array
from corestage_runtime.native import GROUP, LANES, Pool, lib
from corestage_runtime.ops.kv_cache import KVLayout
from corestage_runtime.ops.planning import Buffer, Op
from corestage_runtime.ops.program import CacheUse, Program
from corestage_runtime.weights.formats import FORMATS
from corestage_runtime.weights.matrices import Matrix
from corestage_stages import InvalidRequest

Activation: TypeAlias = Literal["identity", "gelu", "gelu_tanh", "silu", "relu", "sigmoid"]
"""What a product applies to its result."""


@dataclass(frozen=True)
class Norm:
    """RMSNorm, or LayerNorm if it has a bias."""

    weight: Array
    epsilon: float
    bias: Array | None = None


@dataclass(frozen=True)
class KVLayer:
    """One layer of one of each sequence's caches."""

    cache: int
    layer: int


@dataclass(frozen=True)
class Distances:
    """Transformer-XL's relative positions: a key for each offset from a row to one that it sees.

    Offset 0 is at half the cache's length. The queries meet these keys with `bias` added.
    """

    keys: KVLayer
    bias: Array


class Builder:
    """Describes a model once, as operations on rows, and checks every shape.

    An operation gives a new buffer, unless it is told to write to `out` or to `add_to` another.
    """

    def __init__(self, *, narrow: bool = False) -> None:
        """`narrow` quantises activations to 7 bits, which is faster on CPUs without VNNI."""
        self._narrow = narrow
        self._arguments: list[Buffer] = []
        self._caches: list[CacheUse] = []
        self._sections: list[list[Op]] = [[]]
        self._quantizable: set[Buffer] = set()  # its latest writer can fill its quantised form

    def argument(self, width: int) -> Buffer:
        """Rows that the caller gives to each run, which may read and write them."""
        self._arguments.append(buffer := self._buffer(width))
        buffer.floats = True
        return buffer

    def cache(self, layout: KVLayout) -> list[KVLayer]:
        """The layers of the next of each sequence's caches."""
        require(len(self._caches) < 2, "a sequence has at most two caches")
        self._caches.append(CacheUse(layout))
        return [KVLayer(len(self._caches) - 1, layer) for layer in range(layout.layers)]

    def mark(self) -> None:
        """End a section, after which a run can stop. Only arguments and caches outlive it."""
        self._sections.append([])
        self._quantizable.clear()

    def build(self, pool: Pool) -> Program:
        """The program of all the operations so far."""
        sections = [section for section in self._sections if section]
        return Program(pool, sections, self._arguments, self._caches)

    def linear(
        self,
        x: Buffer,
        matrix: Matrix,
        activation: Activation = "identity",
        *,
        out: Buffer | None = None,
        add_to: Buffer | None = None,
    ) -> Buffer:
        """activation(matrix x + bias)"""
        output = self._output(matrix.outputs, out or add_to)
        self._product(x, [matrix], [output], activation, adds=add_to is not None)
        return output

    def add_half(self, x: Buffer, matrix: Matrix, to: Buffer) -> None:
        """A residual half step: to += matrix x / 2"""
        output = self._output(matrix.outputs, to)
        self._product(x, [matrix], [output], "identity", adds=True, halved=True)

    def linears(self, x: Buffer, *matrices: Matrix) -> list[Buffer]:
        """Several products of the same input, which the threads share as one."""
        require(len(matrices) <= lib.CS_MAX_MATRICES, "too many products at once")
        outputs = [self._output(matrix.outputs) for matrix in matrices]
        self._product(x, matrices, outputs, "identity")
        return outputs

    def gated(self, x: Buffer, gate: Matrix, up: Matrix, activation: Activation) -> Buffer:
        """activation(gate x) * up x"""
        require(gate.outputs == up.outputs, "a gate must be as wide as what it gates")
        output = self._output(gate.outputs)
        self._product(x, [gate, up], [output], activation, gated=True)
        return output

    def norm(
        self, x: Buffer, norm: Norm, *, out: Buffer | None = None, add_to: Buffer | None = None
    ) -> Buffer:
        """A norm that is narrower than x applies to each head of it."""
        size = len(norm.weight)
        fits = size > 0 and size % LANES == 0 and x.width % size == 0
        require(fits, f"no norm of {size} fits {x.width}")
        vectors = {"weight": norm.weight} | ({} if norm.bias is None else {"bias": norm.bias})
        require(all(v.shape == (size,) for v in vectors.values()), "a norm's parts differ in size")
        output = self._output(x.width, out or add_to)
        x.floats = output.floats = True
        fields = {name: np.require(v, np.float32, ["C", "A"]) for name, v in vectors.items()}
        sizes = {"size": size, "epsilon": norm.epsilon, "adds": add_to is not None}
        self._add("norm", input=x, output=output, **fields, **sizes)
        return output

    def depthwise(
        self,
        x: Buffer,
        weight: Array,
        bias: Array,
        activation: Activation = "identity",
        *,
        stride: int = 1,
        one_input: bool = False,
        out: Buffer | None = None,
    ) -> Buffer:
        """Each channel's own convolution over a sequence: `weight` is [channels, taps, across].

        A row is [columns, channels], and one of x is [stride, stride * columns, channels]. With
        `one_input`, x has a single channel, which every filter reads.
        """
        channels, taps, across = weight.shape
        inputs = 1 if one_input else channels
        columns, rest = divmod(x.width, stride * stride * inputs)
        fits = not rest and channels % LANES == 0 and bias.shape == (channels,)
        require(fits and taps % 2 == across % 2 == 1, f"no {weight.shape} filters fit {x.width}")
        output = self._output(columns * channels, out)
        require(x is not output, "a convolution cannot write over its input")
        x.floats = output.floats = True
        self._add(
            "depthwise",
            input=x,
            output=output,
            weights=np.require(weight.transpose(1, 2, 0), np.float32, ["C", "A"]),
            bias=np.require(bias, np.float32, ["C", "A"]),
            channels=channels,
            inputs=inputs,
            taps=taps,
            taps_across=across,
            stride=stride,
            activation=getattr(lib, f"CS_{activation.upper()}"),
        )
        return output

    def rotate(self, x: Buffer, angles: Buffer, head_size: int, interleaved: bool = False) -> None:
        """Rotary embeddings, in place. `angles` holds the cosines and then the sines.

        If `interleaved`, each cosine is followed by its sine, and they turn neighbouring features.
        """
        fits = angles.width <= head_size and x.width % head_size == angles.width % 2 == 0
        fits &= not interleaved or angles.width % LANES == 0
        require(fits, f"{angles.width} rotated features do not fit heads of {head_size}")
        x.floats = angles.floats = True
        self._quantizable.discard(x)
        self._add("rotary", x=x, angles=angles, head_size=head_size, interleaved=interleaved)

    def store(self, keys: Buffer, values: Buffer, kv: KVLayer) -> None:
        """The rows become the last positions of each sequence's cache."""
        use = self._caches[kv.cache]
        width = use.layout.heads * use.layout.head_size
        require(keys.width == values.width == width, f"keys and values must be {width} wide")
        keys.floats = values.floats = use.written = True
        self._add("kv_store", keys=keys, values=values, kv=self._kv(kv))

    def attend(
        self,
        queries: Buffer,
        kv: KVLayer,
        *,
        causal: bool,
        window: int = 0,
        scale: float | None = None,
        watched: Sequence[int] | None = None,
        distances: Distances | None = None,
    ) -> Buffer:
        """Attention over each sequence's cache. Queries may have a multiple of its heads.

        A `window` limits how far back a row sees, and `scale` is 1/√head_size by default.
        `watched` gives each head's place among a sequence's `scores`, or -1 for none.
        """
        use = self._caches[kv.cache]
        size, width = use.layout.head_size, use.layout.heads * use.layout.head_size
        require(queries.width % width == 0, f"{queries.width} queries do not fit {width} keys")
        require(use.written or not causal, "causal attention needs its rows stored")
        require(window == 0 or (causal and window > 0), f"a window of {window} is not possible")
        use.windows.append(window)
        fields: dict[str, Any] = {"causal": causal, "window": window, "scale": scale or size**-0.5}
        if watched is not None:
            require(len(watched) == queries.width // size and not causal, "cannot watch these")
            fields["watched"] = np.array(watched, np.int32)
            use.watched = max(use.watched, max(watched) + 1)
        if distances:
            other = self._caches[distances.keys.cache]
            alike = replace(other.layout, layers=use.layout.layers) == use.layout
            fits = alike and use.written and distances.bias.shape == (queries.width,)
            require(fits, "the distances do not fit the keys")
            other.distances_of = kv.cache
            fields["distances"] = self._kv(distances.keys)
            fields["distance_bias"] = np.require(distances.bias, np.float32, ["C", "A"])
        output = self._output(queries.width)
        queries.floats = output.floats = True
        if size % GROUP:  # a group would span two heads
            self._quantizable.discard(output)
        self._add("attention", queries=queries, output=output, kv=self._kv(kv), **fields)
        return output

    def _product(
        self,
        x: Buffer,
        matrices: Sequence[Matrix],
        outputs: list[Buffer],
        activation: Activation,
        **how: bool,
    ) -> None:
        require(all(m.inputs == x.width for m in matrices), f"a layer does not take {x.width}")
        require(x not in outputs, "a product cannot write over its input")
        if how.get("adds"):
            outputs[0].floats = True
            self._quantizable.discard(outputs[0])
        x.floats |= not all(matrix.quantized for matrix in matrices)
        read = self._quantized(x) if any(matrix.quantized for matrix in matrices) else x
        records = [
            {"data": m.data, "bias": m.bias, "format": FORMATS[m.format].number}
            | {"outputs": m.outputs}
            for m in matrices
        ]
        fields = {"count": len(matrices), "activation": getattr(lib, f"CS_{activation.upper()}")}
        self._add("product", input=read, outputs=outputs, matrices=records, **fields, **how)

    def _quantized(self, x: Buffer) -> Buffer:
        x.quantized = True
        if x not in self._quantizable:
            x.floats = True
            self._sections[-1].append(Op("quantize", x))
            self._quantizable.add(x)
        return x

    def _output(self, width: int, given: Buffer | None = None) -> Buffer:
        output = given or self._buffer(width)
        require(output.width == width, f"{width} outputs do not fit {output.width}")
        self._quantizable.add(output)
        return output

    def _buffer(self, width: int) -> Buffer:
        return Buffer(width, self._narrow)

    def _kv(self, kv: KVLayer) -> dict[str, int]:
        layout = self._caches[kv.cache].layout
        format = lib.CS_FLOAT32 if layout.exact else lib.CS_BFLOAT16
        return vars(kv) | {"heads": layout.heads, "head_size": layout.head_size, "format": format}

    def _add(self, kind: str, **fields: Any) -> None:
        self._sections[-1].append(Op(kind, fields))


def require(condition: bool, problem: str) -> None:
    if not condition:
        raise InvalidRequest(f"the model's parts do not fit together: {problem}")


class Linear:
    """One matrix as a program of its own: [rows, inputs] -> [rows, outputs]."""

    def __init__(self, pool: Pool, matrix: Matrix, activation: Activation = "identity") -> None:
        self.matrix, builder = matrix, Builder()
        x, out = builder.argument(matrix.inputs), builder.argument(matrix.outputs)
        builder.linear(x, matrix, activation, out=out)
        self._program = builder.build(pool)

    def __call__(self, x: Array) -> Array:
        out = np.empty((len(x), self.matrix.outputs), np.float32)
        self._program.run([np.ascontiguousarray(x, np.float32), out])
        return out
