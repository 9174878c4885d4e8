"""A checkpoint's linear layers as the C core reads them: packed to int8, or as they are stored."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from corestage_runtime.arrays import Array
from corestage_runtime.ops import native
from corestage_runtime.ops.native import GROUP, PANEL, CMatrix, Pool, address, library
from corestage_runtime.weights.tensors import BFLOAT16, Tensors, widened
from corestage_stages import InvalidRequest

_PACKING_ROWS = 256  # at a time, to stay in the processor's cache


def pack_int8(weight: Array) -> Array:
    """[outputs, inputs] -> [panels, groups, bytes of a cs_weight_group]."""
    parts = []
    for start in range(0, len(weight), _PACKING_ROWS):
        rows = widened(weight[start : start + _PACKING_ROWS])
        rows = np.pad(rows, ((0, -len(rows) % PANEL), (0, 0)))
        groups = rows.reshape(len(rows) // PANEL, PANEL, -1, GROUP)
        # Scales round up to bfloat16, so no value passes 127.
        exact = np.maximum(np.abs(groups).max(axis=3) / 127, 1e-30)
        bits = (exact.view(np.uint32) + 0xFFFF) >> 16
        values = np.rint(groups / (bits << 16).view(np.float32)[..., None]).astype(np.int8)
        quads = values.view(np.uint32).transpose(0, 2, 3, 1).reshape(len(groups), -1, 8 * PANEL)
        scales = bits.astype(np.uint16).transpose(0, 2, 1)
        as_bytes = [np.ascontiguousarray(part).view(np.uint8) for part in (quads, scales)]
        parts.append(np.concatenate(as_bytes, axis=2))
    return np.concatenate(parts)


class Matrix:
    def __init__(
        self, weight: Array, bias: Array | None = None, packed: Array | None = None
    ) -> None:
        if weight.ndim != 2 or weight.shape[1] % PANEL:
            raise InvalidRequest(f"a layer's inputs must be a multiple of {PANEL}: {weight.shape}")
        if bias is not None and bias.shape != weight.shape[:1]:
            raise InvalidRequest(f"a bias of {bias.shape} does not fit a layer of {weight.shape}")
        self.outputs, self.inputs = weight.shape
        if packed is not None:
            form, self.data = native.INT8, packed
        elif weight.dtype == BFLOAT16:
            form, self.data = native.BFLOAT16, weight
        else:
            form, self.data = native.FLOAT32, np.ascontiguousarray(weight, np.float32)
        self._bias = bias
        self.c = CMatrix(address(self.data), address(bias), form, self.outputs, self.inputs)

    def times(self, pool: Pool, x: Array) -> Array:
        """[rows, inputs] -> [rows, outputs]."""
        x = np.ascontiguousarray(x, np.float32).reshape(len(x), self.inputs)
        out = np.empty((len(x), self.outputs), np.float32)
        if library().cs_multiply(pool, self.c, address(x), len(x), address(out)):
            raise MemoryError
        return out


class Weights:
    """A checkpoint. In int8, the matrices whose names match `pattern` are packed and cached."""

    def __init__(self, tensors: Tensors, packed: Tensors | None = None) -> None:
        self.tensors, self._packed = tensors, packed or Tensors()

    @classmethod
    def load(cls, name: str, files: Sequence[Path], precision: str, pattern: str) -> "Weights":
        tensors = Tensors.stored(files)

        def pack() -> Iterator[tuple[str, Array]]:
            # Its own mapping, so that the stored weights leave our memory once they are packed.
            source = Tensors.stored(files)
            for key in sorted(filter(re.compile(pattern).search, source)):
                if source[key].ndim == 2 and source[key].shape[1] % GROUP == 0:
                    yield key, pack_int8(source[key])

        if precision != "int8":
            return cls(tensors)
        code = [__name__, native.__name__]
        return cls(tensors, Tensors.derived(f"{name}-int8", files, code, pack))

    def matrix(self, name: str, shape: tuple[int, int] | None = None) -> Matrix:
        weight = f"{name}.weight"
        if shape:
            self.tensors.check(weight, shape)
        return Matrix(
            self.tensors[weight], self.tensors.optional(f"{name}.bias"), self._packed.get(weight)
        )
