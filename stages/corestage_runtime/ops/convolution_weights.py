"""A convolution's weights in the layout that the C core reads."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from corestage_runtime.arrays import Array
from corestage_runtime.native import PANEL, lib
from corestage_runtime.ops import winograd

_HALF, _WORDS = PANEL // 2, lib.CS_WORDS
_WINOGRAD_TAPS, _WINOGRAD_CHANNELS = 5, 64  # with fewer, its transforms cost what it saves


@dataclass(frozen=True, eq=False)
class Filters:
    """A convolution's weights in the C core's layout. Make them with one of the class methods."""

    packed: Array
    bias: Array
    inputs: int
    taps: int
    stride: int = 1
    """Above 1, they are a transposed convolution's, and make this many rows from each."""
    bfloat16: bool = False
    winograd: bool = False

    def __post_init__(self) -> None:
        slices = winograd.POINTS * -(-self.taps // winograd.TAPS) if self.winograd else self.taps
        weights = _whole(self.stride * self.outputs) * _whole(self.inputs) * slices
        if self.packed.nbytes != weights * (2 if self.bfloat16 else 4) or self.bias.ndim != 1:
            raise ValueError("a convolution's weights and bias differ in size")

    @property
    def outputs(self) -> int:
        return len(self.bias)

    @property
    def multiply_adds(self) -> int:
        """For each row of input, were it a plain convolution."""
        return self.stride * self.outputs * self.inputs * self.taps

    @classmethod
    def of(
        cls,
        weight: Array,
        bias: Array | None = None,
        *,
        bfloat16: bool = False,
        plain: bool = False,
    ) -> Self:
        """From [outputs, inputs, taps]. `plain` forgoes Winograd's, which suits only many rows."""
        outputs, inputs, taps = weight.shape
        large = taps >= _WINOGRAD_TAPS and min(outputs, inputs) >= _WINOGRAD_CHANNELS
        fast = large and not (bfloat16 or plain)
        padded = np.pad(weight, ((0, -outputs % PANEL), (0, -inputs % PANEL), (0, 0)))
        packed = _pack_points(padded) if fast else _pack_taps(padded.astype("f"), bfloat16)
        bias = np.zeros(outputs, np.float32) if bias is None else bias
        return cls(packed, bias, inputs, taps, 1, bfloat16, fast)

    @classmethod
    def strided(
        cls, weight: Array, bias: Array | None, stride: int, *, bfloat16: bool = False
    ) -> Self:
        """From [outputs, inputs, taps * stride], for rows that each hold `stride` of a signal's."""
        outputs, inputs, _ = weight.shape
        by_row = weight.reshape(outputs, inputs, -1, stride).transpose(0, 3, 1, 2)
        wide = by_row.reshape(outputs, stride * inputs, -1)
        return cls.of(wide, bias, bfloat16=bfloat16, plain=True)

    @classmethod
    def transposed(
        cls, weight: Array, bias: Array | None, stride: int, *, bfloat16: bool = False
    ) -> Self:
        """From [inputs, outputs, taps * stride], as a plain one with `stride` times the outputs."""
        inputs, outputs, _ = weight.shape
        by_tap = weight.reshape(inputs, outputs, -1, stride)[:, :, ::-1]
        weight = by_tap.transpose(3, 1, 0, 2).reshape(stride * outputs, inputs, -1)
        wide = cls.of(weight, bfloat16=bfloat16, plain=True)
        bias = np.zeros(outputs, np.float32) if bias is None else bias
        return cls(wide.packed, bias, inputs, wide.taps, stride, bfloat16)

    def entries(self, name: str) -> Iterator[tuple[str, Array]]:
        """The tensors from which `read` makes it again."""
        layout = (self.inputs, self.taps, self.stride, self.bfloat16, self.winograd)
        yield f"{name}.packed", self.packed
        yield f"{name}.bias", self.bias
        yield f"{name}.layout", np.array(layout)

    @classmethod
    def read(cls, tensors: Mapping[str, Array], name: str) -> Self:
        """From the tensors that `entries` gave."""
        layout = tensors[f"{name}.layout"].tolist()
        return cls(tensors[f"{name}.packed"], tensors[f"{name}.bias"], *layout)


def _whole(size: int) -> int:
    return size + -size % PANEL


def _pack_taps(weight: Array, bfloat16: bool) -> Array:
    """-> [half panel, line, tap, word, output, the inputs of a word]."""
    if bfloat16:
        bits = weight.view(np.uint32)
        weight = ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype(np.uint16)  # ties go to even
    shape = (len(weight) // _HALF, _HALF, -1, _WORDS, 2 if bfloat16 else 1, weight.shape[2])
    return weight.reshape(shape).transpose(0, 2, 5, 3, 1, 4).copy()


def _pack_points(weight: Array) -> Array:
    """-> [half panel, point, segment, input, output]."""
    outputs, inputs, taps = weight.shape
    weight = np.pad(weight, ((0, 0), (0, 0), (0, -taps % winograd.TAPS)))
    points = winograd.at_points(weight.reshape(outputs // _HALF, _HALF, inputs, -1, winograd.TAPS))
    return points.transpose(0, 4, 3, 2, 1).copy()
