"""A checkpoint's linear layers as the C core reads them: packed integers, or as they are stored."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from corestage_runtime.arrays import Array
from corestage_runtime.native import GROUP, LANES, LIBRARY, PANEL
from corestage_runtime.weights.formats import FORMATS, Quantized, packed_shape
from corestage_runtime.weights.quantizing import quantize
from corestage_runtime.weights.tensors import BFLOAT16, Tensors
from corestage_stages import InvalidRequest

PACKING_CODE = (__name__, Quantized.__module__, quantize.__module__, LIBRARY)
"""What packed matrices in the cache depend on."""

_FLOAT_FORMATS = {BFLOAT16: "bfloat16", np.dtype("f2"): "float16", np.dtype("f4"): "float32"}
# In these, a fifth bit buys the most for its bytes: the head, and all of attention but its queries.
_SENSITIVE = re.compile(r"(head(\.\d+)?|embed_tokens|\.[kvo]_proj)\.weight$")


@dataclass(frozen=True, eq=False)
class Matrix:
    data: Array
    format: str
    outputs: int
    inputs: int
    bias: Array | None = None
    """Padded to whole panels."""

    def __post_init__(self) -> None:
        shape = (self.outputs, self.inputs)
        if self.inputs % (multiple := GROUP if self.quantized else LANES):
            raise InvalidRequest(f"a layer's inputs must be a multiple of {multiple}: {shape}")
        if self.data.shape != (packed_shape(self.format, *shape) if self.quantized else shape):
            raise InvalidRequest(f"{self.data.shape} is no {self.format} layer of {shape}")

    @property
    def quantized(self) -> bool:
        return FORMATS[self.format].bits <= 8

    @classmethod
    def of(cls, weight: Array | Quantized) -> Self:
        if isinstance(weight, Quantized):
            return cls(weight.packed(), weight.format, *weight.codes.shape)
        return cls.in_place(np.ascontiguousarray(weight))

    @classmethod
    def in_place(cls, weight: Array) -> Self:
        """Of floats. Only a GEMM takes one that is some columns of a wider matrix."""
        if weight.ndim != 2:
            raise InvalidRequest(f"a layer must have two dimensions: {weight.shape}")
        return cls(weight, _FLOAT_FORMATS[weight.dtype], *weight.shape)

    def with_bias(self, bias: Array) -> Self:
        if bias.shape != (self.outputs,):
            raise InvalidRequest(f"a bias of {bias.shape} does not fit {self.outputs} outputs")
        return replace(self, bias=np.pad(bias.astype(np.float32), (0, -len(bias) % PANEL)))


def format_for(name: str, weight: Array, precision: str) -> str | None:
    """What a float matrix is rounded to at this precision. None if it stays as it is stored."""
    if precision not in ("int8", "int4") or weight.ndim != 2 or weight.shape[1] % GROUP:
        return None
    return "int5" if precision == "int4" and _SENSITIVE.search(name) else precision


def packed_entries(name: str, matrix: Quantized) -> Iterator[tuple[str, Array]]:
    """The tensors from which `Weights` reads a packed matrix."""
    yield f"{name}.packed", matrix.packed()
    yield f"{name}.layout", np.array([FORMATS[matrix.format].number, *matrix.codes.shape])


class Weights:
    """A checkpoint's tensors, and those of its matrices that are packed."""

    def __init__(self, tensors: Tensors, packed: Tensors | None = None) -> None:
        self.tensors, self._packed = tensors, packed or Tensors()

    @classmethod
    def load(
        cls,
        name: str,
        files: Sequence[Path],
        precision: str,
        pattern: str,
        rename: Callable[[Tensors], Tensors] = lambda tensors: tensors,
    ) -> Self:
        """Below float32, the matrices whose names match `pattern` are packed and cached."""
        tensors = rename(Tensors.stored(files))

        def pack() -> Iterator[tuple[str, Array]]:
            # Its own mapping, so that the stored weights leave our memory once they are packed.
            source = rename(Tensors.stored(files))
            for key in sorted(filter(re.compile(pattern).search, source)):
                if format := format_for(key, source[key], precision):
                    yield from packed_entries(key, quantize(source[key], format))

        if precision == "float32":
            return cls(tensors)
        return cls(tensors, Tensors.derived(f"{name}-{precision}", files, PACKING_CODE, pack))

    def matrix(self, name: str, shape: tuple[int, int] | None = None) -> Matrix:
        weight = f"{name}.weight"
        matrix = self._unbiased(weight)
        if shape and (found := (matrix.outputs, matrix.inputs)) != shape:
            raise InvalidRequest(f"{weight} has shape {found}, but the config says {shape}")
        bias = self.tensors.optional(f"{name}.bias")
        return matrix if bias is None else matrix.with_bias(bias)

    def _unbiased(self, weight: str) -> Matrix:
        if (layout := self._packed.get(f"{weight}.layout")) is None:
            return Matrix.of(self.tensors[weight])
        number, outputs, inputs = layout.tolist()
        return Matrix(self._packed[f"{weight}.packed"], [*FORMATS][number], outputs, inputs)
