"""A checkpoint's linear layers as the C core reads them: packed integers, or as they are stored."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from corestage_runtime.arrays import Array
from corestage_runtime.native import GROUP, LANES, PANEL
from corestage_runtime.weights.formats import FORMATS, Quantized, packed_shape
from corestage_runtime.weights.quantizing import quantize
from corestage_runtime.weights.tensors import BFLOAT16, Tensors
from corestage_stages import InvalidRequest

_FLOAT_FORMATS = {BFLOAT16: "bfloat16", np.dtype("f2"): "float16", np.dtype("f4"): "float32"}
# In these, a fifth bit buys the most for its bytes: the head, and all of attention but its queries.
_SENSITIVE = re.compile(r"(head(\.\d+)?|embed_tokens|\.[kvo]_proj)\.weight$")


@dataclass(frozen=True, eq=False)
class Matrix:
    """A linear layer's weights, as the C core reads them. `Weights.matrix` gives one too."""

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
        """Whether it holds integers."""
        return FORMATS[self.format].bits <= 8

    @classmethod
    def of(cls, weight: Array | Quantized) -> Self:
        """From [outputs, inputs]."""
        if isinstance(weight, Quantized):
            return cls(weight.packed(), weight.format, *weight.codes.shape)
        return cls.in_place(np.ascontiguousarray(weight))

    @classmethod
    def in_place(cls, weight: Array) -> Self:
        """Of floats. Only a GEMM takes one that is some columns of a wider matrix."""
        if weight.ndim != 2:
            raise InvalidRequest(f"a layer must have two dimensions: {weight.shape}")
        return cls(weight, _FLOAT_FORMATS[weight.dtype], *weight.shape)

    @classmethod
    def read(cls, tensors: Mapping[str, Array], name: str) -> Self | None:
        """From the tensors that `Quantized.entries` gave. None if they are not among these."""
        if (layout := tensors.get(f"{name}.layout")) is None:
            return None
        number, outputs, inputs = layout.tolist()
        return cls(tensors[f"{name}.packed"], [*FORMATS][number], outputs, inputs)

    def with_bias(self, bias: Array) -> Self:
        if bias.shape != (self.outputs,):
            raise InvalidRequest(f"a bias of {bias.shape} does not fit {self.outputs} outputs")
        return replace(self, bias=np.pad(bias.astype(np.float32), (0, -len(bias) % PANEL)))


def format_for(name: str, weight: Array, precision: str) -> str | None:
    """What a float matrix is rounded to at this precision. None if it stays as it is stored."""
    if precision not in ("int8", "int4") or weight.ndim != 2 or weight.shape[1] % GROUP:
        return None
    return "int5" if precision == "int4" and _SENSITIVE.search(name) else precision


class Weights:
    """A checkpoint's tensors, and those of its matrices that are packed."""

    def __init__(self, tensors: Tensors, packed: Tensors | None = None) -> None:
        self.tensors: Tensors = tensors
        self._packed = packed or Tensors()

    @classmethod
    def load(
        cls,
        name: str,
        files: Sequence[Path],
        precision: str,
        pattern: str,
        rename: Callable[[Tensors], Tensors] = lambda tensors: tensors,
    ) -> Self:
        """In `int8` or `int4`, the matrices whose names match `pattern` are packed, and cached
        under `name`. `rename` first puts the checkpoint's tensors in the form that is wanted.
        """
        tensors = rename(Tensors.stored(files))

        def pack() -> Iterator[tuple[str, Array]]:
            # Its own mapping, so that the stored weights leave our memory once they are packed.
            source = rename(Tensors.stored(files))
            for key in sorted(filter(re.compile(pattern).search, source)):
                if format := format_for(key, source[key], precision):
                    yield from quantize(source[key], format).entries(key)

        if precision == "float32":
            return cls(tensors)
        return cls(tensors, Tensors.derived(f"{name}-{precision}", files, (), pack))

    def matrix(self, name: str, shape: tuple[int, int] | None = None) -> Matrix:
        """`NAME.weight`, which is [outputs, inputs], with `NAME.bias` if there is one."""
        weight = f"{name}.weight"
        matrix = self._unbiased(weight)
        if shape and (found := (matrix.outputs, matrix.inputs)) != shape:
            raise InvalidRequest(f"{weight} has shape {found}, but the config says {shape}")
        bias = self.tensors.optional(f"{name}.bias")
        return matrix if bias is None else matrix.with_bias(bias)

    def _unbiased(self, weight: str) -> Matrix:
        return Matrix.read(self._packed, weight) or Matrix.of(self.tensors[weight])
