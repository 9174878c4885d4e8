"""Products and attention for hundreds or thousands of rows, in int8, bfloat16 or float32."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from corestage_runtime.arrays import Array
from corestage_runtime.native import LANES, MAX_HEAD_SIZE, Pool, ffi, lib, pointer
from corestage_runtime.ops.builder import Activation, Builder, KVLayer, require
from corestage_runtime.ops.planning import Buffer
from corestage_runtime.ops.program import Program
from corestage_runtime.weights.matrices import Matrix
from corestage_runtime.weights.spans import SPANS, Int8Spans, record_of


@dataclass(frozen=True)
class GemmLayer:
    """A linear layer of one or more inputs that lie side by side, with a matrix for each."""

    matrices: Sequence[Matrix]
    bias: Array | None = None
    low_rank: "tuple[GemmLayer, Matrix] | None" = None
    """A narrow layer of the same inputs, and a matrix whose product with its result is added."""


class GemmBuilder(Builder):
    """For programs that run on hundreds of rows or more. They keep no memory between runs."""

    def __init__(self, arithmetic: str) -> None:
        """`arithmetic` is `int8`, `bfloat16` or `float32`."""
        super().__init__()
        self._arithmetic, self._spans = arithmetic, SPANS[arithmetic]

    def build(self, pool: Pool) -> Program:
        sections = [section for section in self._sections if section]
        return Program(pool, sections, self._arguments, self._caches, transient=True)

    def gemm(
        self,
        inputs: Sequence[Buffer],
        layer: GemmLayer,
        activation: Activation = "identity",
        *,
        up: GemmLayer | None = None,
        gate: Array | None = None,
        out: Buffer | None = None,
        add_to: Buffer | None = None,
    ) -> Buffer:
        """gate * activation(layer inputs) * up inputs. `gate` is read afresh at each run."""
        width = layer.matrices[0].outputs
        sides = {"terms": self._terms(inputs, layer, width)}
        if up:
            sides["up"] = self._terms(inputs, up, width)
        output = self._output(width, out or add_to)
        require(output not in inputs, "a product cannot write over its input")
        output.floats |= add_to is not None
        self._add(
            "gemm",
            **sides,
            output=output,
            activation=getattr(lib, f"CS_{activation.upper()}"),
            gate=_vector(gate, width),
            adds=add_to is not None,
        )
        return output

    def attend(self, queries: Buffer, kv: KVLayer, **how: Any) -> Buffer:
        output = super().attend(queries, kv, **how)
        self._quantizable.discard(output)  # it cannot fill spans
        return output

    def attend_to_all(
        self, queries: Buffer, keys: Buffer, values: Buffer, bias: Buffer, head_size: int
    ) -> Buffer:
        """Each row sees every row of the batch, with no cache, and its result replaces its query.

        `bias` is one wide, and is added to each key's scores.
        """
        fits = keys.width == values.width == queries.width and bias.width == 1
        require(fits, f"keys and values must be {queries.width} wide, and their bias 1")
        queries.floats = keys.floats = values.floats = bias.floats = True
        self._quantizable.discard(queries)
        heads = _heads(queries.width, head_size, self._arithmetic)
        buffers = {"queries": queries, "keys": keys, "values": values, "bias": bias}
        self._add("flash_attention", **buffers, output=queries, **heads)
        return queries

    def _product(
        self,
        x: Buffer,
        matrices: Sequence[Matrix],
        outputs: list[Buffer],
        activation: Activation,
        **how: bool,
    ) -> None:
        layers = [GemmLayer([m], None if m.bias is None else m.bias[: m.outputs]) for m in matrices]
        up = layers.pop() if how.get("gated") else None
        for layer, output in zip(layers, outputs, strict=True):
            gate = np.full(output.width, 0.5, np.float32) if how.get("halved") else None
            out, add_to = (None, output) if how.get("adds") else (output, None)
            self.gemm([x], layer, activation, up=up, gate=gate, out=out, add_to=add_to)

    def _terms(self, inputs: Sequence[Buffer], layer: GemmLayer, width: int) -> dict[str, Any]:
        terms = list(zip(inputs, layer.matrices, strict=True))
        if layer.low_rank:
            down, up = layer.low_rank
            terms.append((self.gemm(inputs, down), up))
        require(len(terms) <= lib.CS_MAX_MATRICES, "too many products at once")
        for x, matrix in terms:
            fits = (matrix.outputs, matrix.inputs) == (width, x.width)
            require(fits, f"a layer does not take {x.width} and give {width}")
            fits = not isinstance(matrix, Int8Spans) or self._spans == SPANS["int8"]
            require(fits, "a layer in int8 spans needs int8 arithmetic")
        records = [record_of(matrix) for _, matrix in terms]
        records[0]["bias"] = _vector(layer.bias, width)
        read = [self._quantized(x) for x, _ in terms]
        return {"inputs": read, "matrices": records, "count": len(terms)}

    def _buffer(self, width: int) -> Buffer:
        return Buffer(width, narrow=False, spans=self._spans)


def _vector(vector: Array | None, width: int) -> Array | None:
    if vector is not None:
        require(vector.shape == (width,) and vector.dtype == np.float32, f"no vector of {width}")
    return vector


def _heads(width: int, size: int, arithmetic: str) -> dict[str, Any]:
    fits = size % LANES == width % size == 0 and size <= MAX_HEAD_SIZE
    require(fits, f"heads of {size} do not fit {width}")
    return {"head_size": size, "scale": size**-0.5, "spans": SPANS[arithmetic]}


def flash_attention(
    pool: Pool, arithmetic: str, head_size: int, queries: Array, keys: Array, values: Array
) -> None:
    """Each is float32 [positions, heads * head_size]. Every query sees every key, and is replaced
    by its result."""
    arrays, width = (queries, keys, values), queries.shape[1]
    fits = keys.shape == values.shape == (len(keys), width) and len(keys) > 0
    if not fits or any(array.dtype != np.float32 for array in arrays):
        raise ValueError(f"keys and values must be some rows of float32, {width} wide")
    places = {"queries": 1, "output": 1, "keys": 2, "values": 3}
    fields: dict[str, Any] = {name: {"floats": at, "width": width} for name, at in places.items()}
    fields |= _heads(width, head_size, arithmetic) | {"length": len(keys)}
    op = ffi.new("cs_op *", {"kind": lib.CS_FLASH_ATTENTION, "flash_attention": fields})
    slots = ffi.new("void *[]", [ffi.NULL, *map(pointer, arrays)])
    pool.run(op, 1, ffi.new("cs_batch *", {"slots": slots, "rows": len(queries)}))
