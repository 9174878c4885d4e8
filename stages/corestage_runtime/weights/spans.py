"""Matrices as a GEMM reads them: as they are, or rounded beforehand to the spans of corestage.h."""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import as_strided

from corestage_runtime.arrays import Array
from corestage_runtime.native import PANEL, Pool, ffi, lib, pointer
from corestage_runtime.weights.formats import FORMATS
from corestage_runtime.weights.matrices import Matrix, Weights
from corestage_runtime.weights.tensors import Tensors
from corestage_stages import InvalidRequest

SPANS: dict[str, int] = {
    "int8": lib.CS_INT8_SPANS,
    "bfloat16": lib.CS_BFLOAT16_SPANS,
    "float32": lib.CS_FLOAT32_SPANS,
}
"""By the arithmetic that they are multiplied in."""


class Int8Spans(Matrix):
    """A matrix that is rounded beforehand for a `GemmBuilder` in int8. No other takes it."""

    def __post_init__(self) -> None:
        if self.data.shape != _shape(self.outputs, self.inputs):
            raise InvalidRequest(f"{self.data.shape} is no layer of {self.outputs, self.inputs}")

    @classmethod
    def packed(cls, matrix: Matrix, pool: Pool) -> Self:
        """Its `data` can be cached, and made a matrix again: `Int8Spans(data, "int8", *shape)`."""
        data = np.zeros(_shape(matrix.outputs, matrix.inputs), np.uint8)
        fields = record_of(matrix)
        record = ffi.new("cs_matrix *", fields | {"data": pointer(fields["data"])})
        pool.call(lib.cs_pack, record, matrix.inputs, SPANS["int8"], pointer(data, "cs_chunk[]"))
        return cls(data, "int8", matrix.outputs, matrix.inputs)


class SpanWeights(Weights):
    """A checkpoint's tensors, with some of its matrices in int8 spans."""

    @classmethod
    def load_spans(
        cls,
        name: str,
        files: Sequence[Path],
        pool: Pool,
        pattern: str,
        rename: Callable[[Tensors], Tensors] = lambda tensors: tensors,
    ) -> Self:
        """As `Weights.load` does in int8, but for a `GemmBuilder`."""

        def pack() -> Iterator[tuple[str, Array]]:
            source = rename(Tensors.stored(files))
            for key in sorted(filter(re.compile(pattern).search, source)):
                yield key, Int8Spans.packed(Matrix.of(source[key]), pool).data

        packed = Tensors.derived(f"{name}-int8-spans", files, (), pack)
        return cls(rename(Tensors.stored(files)), packed)

    def _unbiased(self, weight: str) -> Matrix:
        if weight not in self._packed:
            return super()._unbiased(weight)
        return Int8Spans(self._packed[weight], "int8", *self.tensors[weight].shape)


def record_of(matrix: Matrix) -> dict[str, Any]:
    """A cs_matrix, without a bias. A float matrix may be some columns of a wider one."""
    data, record = matrix.data, {"outputs": matrix.outputs}
    if isinstance(matrix, Int8Spans):
        return record | {"data": data, "spans": SPANS["int8"]}
    record["format"] = FORMATS[matrix.format].number
    if matrix.quantized:
        return record | {"data": data}
    stride = data.strides[0] // data.itemsize
    flat = as_strided(data[0], [(matrix.outputs - 1) * stride + matrix.inputs])
    return record | {"data": flat, "stride": stride}


def _shape(outputs: int, inputs: int) -> tuple[int, int, int]:
    return -(-outputs // PANEL), lib.cs_span_count(SPANS["int8"], inputs), ffi.sizeof("cs_chunk")
