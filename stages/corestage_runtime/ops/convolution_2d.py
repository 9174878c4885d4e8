"""Convolutions on the C core, over pictures of [height, width, channels]."""

from itertools import product
from typing import Literal, NamedTuple

import numpy as np

from corestage_runtime.arrays import Array
from corestage_runtime.native import PANEL, Pool, aligned_empty, ffi, lib, pointer
from corestage_runtime.ops.convolution import SLOTS, Moments, whole_panels
from corestage_runtime.ops.convolution_weights import Filters

_BLOCK_WIDTH, _BLOCK_HEIGHT = 96, 4  # pixels; the width is whole tiles of every kernel
# In a doubled picture, three taps meet two pixels. Which they share depends on the output's parity.
_SHARED_TAPS = np.array([[[1, 0, 0], [0, 1, 1]], [[1, 1, 0], [0, 0, 1]]], np.float32)


class _Pass(NamedTuple):
    """It makes the outputs whose line and column have these parities, or else all of them."""

    line: int
    column: int
    filters: Filters


class Convolution2d:
    """Over a picture of [height, width, channels]."""

    def __init__(
        self,
        pool: Pool,
        weight: Array,
        bias: Array | None,
        activation: Literal["identity", "silu"] = "identity",
        *,
        doubling: bool = False,
        bfloat16: bool = False,
    ) -> None:
        """From [outputs, inputs, taps, taps], with zeros around the picture to keep its size.

        `activation` applies to what it reads. If `doubling`, so does repeating each pixel 2x2
        times, and four filters of 2x2 on the original then do the work of one of 3x3.
        """
        self.outputs, self.inputs, down, across = weight.shape
        if down != across or down % 2 == 0 or (doubling and down != 3):
            raise ValueError(f"a picture's filters cannot be {down}x{across}")
        self._pool, self._activation = pool, getattr(lib, f"CS_{activation.upper()}")
        self._spread, self._padding = 2 if doubling else 1, down // 2
        self._passes = []
        for line, column in product(range(self._spread), repeat=2):
            own = _folded(weight, line, column) if doubling else weight
            filters = Filters.of(_stacked(own), bias, bfloat16=bfloat16, plain=True)
            if filters.outputs != self.outputs:
                raise ValueError("a convolution's weights and bias differ in size")
            self._passes.append(_Pass(line, column, filters))

    def __call__(
        self,
        x: Array,
        *,
        affine: tuple[Array, Array] | None = None,
        add_to: Array | None = None,
        moments: Moments | None = None,
    ) -> Array:
        """In a new array, or added to `add_to`. The rest is as for a `Convolution`."""
        height, width, _ = x.shape
        shape = (self._spread * height, self._spread * width, self.outputs)
        output = aligned_empty(shape) if add_to is None else add_to
        _check(x, (height, width, self.inputs))
        _check(output, shape)
        if np.may_share_memory(x, output):
            raise ValueError("a convolution cannot write over its input")
        if affine and any(vector.shape != (self.inputs,) for vector in affine):
            raise ValueError(f"the scales and shifts do not fit {self.inputs} inputs")

        scale, shift = map(whole_panels, affine) if affine else (None, None)
        blocks = -(-height // _BLOCK_HEIGHT) * -(-width // _BLOCK_WIDTH)
        sums = np.zeros((blocks, 2, self.outputs + -self.outputs % PANEL), np.float32)
        for line, column, filters in self._passes:
            picture = [height, filters.taps, self._padding - line, self._spread, _BLOCK_HEIGHT]
            record = {name: slot for slot, name in enumerate(SLOTS)} | {
                "activation": self._activation,
                "scale": pointer(scale, "float[]"),
                "shift": pointer(shift, "float[]"),
                "weights": pointer(filters.packed),
                "bias": pointer(whole_panels(filters.bias), "float[]"),
                "format": lib.CS_BFLOAT16 if filters.bfloat16 else lib.CS_FLOAT32,
                "outputs": self.outputs,
                "inputs": self.inputs,
                "taps": filters.taps,
                "dilation": 1,
                "padding": self._padding - column,
                "length": width,
                "block_rows": _BLOCK_WIDTH,
                "share": 1,
                "adds": add_to is not None,
                "picture": ffi.new("cs_picture *", picture),
            }
            op = ffi.new("cs_op *", {"kind": lib.CS_CONVOLUTION, "convolution": record})
            from_first = output.reshape(-1, self.outputs)[line * shape[1] + column :]
            arrays = (x, None, None, from_first, sums if moments else None)
            slots = ffi.new("void *[]", [pointer(array) for array in arrays])
            self._pool.run(op, 1, ffi.new("cs_batch *", {"slots": slots, "rows": width}))
        if moments:
            moments.set_from_sums(sums, self.outputs, shape[0] * shape[1])
        return output


def _folded(weight: Array, line: int, column: int) -> Array:
    """[..., 3, 3] -> [..., 2, 2], for the outputs of these parities."""
    shared = np.kron(_SHARED_TAPS[line], _SHARED_TAPS[column])
    return np.reshape(weight.reshape(-1, 9) @ shared.T, (*weight.shape[:2], 2, 2))


def _stacked(weight: Array) -> Array:
    """As a signal's [outputs, inputs, taps], whose inputs are those of each line that it reads."""
    padded = np.pad(weight, ((0, 0), (0, -weight.shape[1] % PANEL), (0, 0), (0, 0)))
    return padded.transpose(0, 2, 1, 3).reshape(len(weight), -1, weight.shape[3])


def _check(picture: Array, shape: tuple[int, ...]) -> None:
    if (picture.shape, picture.dtype) != (shape, np.dtype("f")) or not picture.flags.c_contiguous:
        raise ValueError(f"a picture must be {shape} float32 in order: {picture.shape}")
