"""Causal convolutions on the C core, over signals of [time, channels]."""

from typing import Literal, TypeAlias

import numpy as np

from corestage_runtime.arrays import Array
from corestage_runtime.native import PANEL, Pool, aligned_empty, ffi, lib, pointer
from corestage_runtime.ops import winograd

_HALF = PANEL // 2

Snake: TypeAlias = tuple[Array, Array]
"""For each channel, frequency and gain: y + gain * sin(frequency * y) ** 2."""


def pack_convolution(weight: Array) -> Array:
    """[outputs, inputs, taps] -> [half panels, taps, inputs, PANEL / 2]."""
    padded = np.pad(weight, ((0, -len(weight) % PANEL), (0, 0), (0, 0)))
    return padded.reshape(-1, _HALF, *weight.shape[1:]).transpose(0, 3, 2, 1).copy()


def pack_winograd(weight: Array) -> Array:
    """The same, with a further axis that marks it: [half panels, 1, points, inputs, PANEL / 2]."""
    if weight.shape[2] != winograd.TAPS or weight.shape[1] % _HALF:
        return pack_convolution(weight)
    return pack_convolution(winograd.at_points(weight))[:, None]


def untranspose(weight: Array, stride: int) -> Array:
    """A causal transposed convolution as a plain one that makes `stride` rows from each row.

    [inputs, channels, taps * stride] -> [stride * channels, inputs, taps].
    """
    inputs, channels, _ = weight.shape
    by_tap = weight.reshape(inputs, channels, -1, stride)[:, :, ::-1]
    return by_tap.transpose(3, 1, 0, 2).reshape(stride * channels, inputs, -1)


class Convolution:
    def __init__(
        self,
        pool: Pool,
        packed: Array,
        bias: Array,
        activation: Snake | Literal["gelu"] | None = None,
        *,
        dilation: int = 1,
        stride: int = 1,
    ) -> None:
        """`stride` is that of an untransposed convolution, which upsamples."""
        self._pool, self._stride, self.channels = pool, stride, len(bias)
        panels, *_, slices, self.inputs, _ = packed.shape
        self._transforms = winograd.transforms() if packed.ndim == 5 else None
        taps = slices if self._transforms is None else winograd.TAPS
        self.reach = (taps - 1) * dilation
        """How many rows of history its input must start with."""
        outputs = stride * self.channels
        self.multiply_adds = outputs * self.inputs * taps
        """For each row of input, were it a plain convolution."""
        vectors = [bias, *activation] if isinstance(activation, tuple) else [bias]
        if panels * _HALF != outputs + -outputs % PANEL or any(
            v.shape != bias.shape for v in vectors
        ):
            raise ValueError("a convolution's weights, bias and activation differ in size")
        self._arrays = [packed] + [
            np.pad(np.tile(vector, stride), (0, -outputs % PANEL)).astype(np.float32)
            for vector in vectors
        ]
        kind = "SNAKE" if isinstance(activation, tuple) else (activation or "identity").upper()
        arrays = zip(("weights", "bias", "frequency", "gain"), self._arrays, strict=False)
        record = {name: pointer(array, "float[]") for name, array in arrays} | {
            "winograd": pointer(self._transforms, "cs_winograd[]"),
            "activation": getattr(lib, f"CS_{kind}"),
            "outputs": outputs,
            "inputs": self.inputs,
            "taps": taps,
            "dilation": dilation,
            "x": 0,
            "residual": 1,
            "plain": 2,
            "activated": 3,
        }
        self._op = ffi.new("cs_op *", {"kind": lib.CS_CONVOLUTION, "convolution": record})

    def output_shape(self, x: Array) -> tuple[int, int]:
        return (len(x) - self.reach) * self._stride, self.channels

    def __call__(
        self, x: Array, *, lead: int = 0, residual: Array | None = None, plain: Array | None = None
    ) -> Array:
        """The activated output, after `lead` unwritten rows for the next layer's history.

        `residual` is added before the activation, and `plain` receives that sum.
        """
        count, shape = len(x) - self.reach, self.output_shape(x)
        expected = ((x, (len(x), self.inputs)), (residual, shape), (plain, shape))
        if count < 1 or any(
            a is not None and (a.shape, a.dtype) != (s, np.dtype("f")) for a, s in expected
        ):
            raise ValueError("a signal does not fit its convolution")
        out = aligned_empty((lead + shape[0], self.channels))
        slots = ffi.new("void *[]", [pointer(array) for array in (x, residual, plain, out[lead:])])
        self._pool.run(self._op, 1, ffi.new("cs_batch *", {"slots": slots, "rows": count}))
        return out
