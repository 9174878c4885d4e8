"""Causal convolutions on the C core, over signals of [time, channels]."""

from typing import Literal, TypeAlias

import numpy as np

from corestage_runtime.arrays import Array
from corestage_runtime.ops import winograd
from corestage_runtime.ops.native import PAIR, PANEL, CConvolution, Pool, address, library

Snake: TypeAlias = tuple[Array, Array]
"""For each channel, frequency and gain: y + gain * sin(frequency * y) ** 2."""


def pack_convolution(weight: Array) -> Array:
    """[outputs, inputs, taps] -> [panels, taps, inputs, PANEL]."""
    padded = np.pad(weight, ((0, -len(weight) % PAIR), (0, 0), (0, 0)))
    return padded.reshape(-1, PANEL, *weight.shape[1:]).transpose(0, 3, 2, 1).copy()


def pack_winograd(weight: Array) -> Array:
    """The same, with a further axis that marks it: [panels, 1, points, inputs, PANEL]."""
    if weight.shape[2] != winograd.TAPS or weight.shape[1] % PANEL:
        return pack_convolution(weight)
    return pack_convolution(winograd.at_points(weight))[:, None]


def untranspose(weight: Array, stride: int) -> Array:
    """A causal transposed convolution as a plain one that makes `stride` rows from each row.

    [inputs, channels, taps * stride] -> [stride * channels, inputs, taps].
    """
    inputs, channels, _ = weight.shape
    by_tap = weight.reshape(inputs, channels, -1, stride)[:, :, ::-1]
    return by_tap.transpose(3, 1, 0, 2).reshape(stride * channels, inputs, -1)


def empty_signal(rows: int, channels: int) -> Array:
    """Aligned to a cache line, which numpy's own arrays are not."""
    spare = np.empty(rows * channels + PANEL, np.float32)
    return spare[-spare.ctypes.data % 64 // 4 :][: rows * channels].reshape(rows, channels)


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
        if panels * PANEL != outputs + -outputs % PAIR or any(
            v.shape != bias.shape for v in vectors
        ):
            raise ValueError("a convolution's weights, bias and activation differ in size")
        self._arrays = [packed] + [
            np.pad(np.tile(vector, stride), (0, -outputs % PAIR)).astype(np.float32)
            for vector in vectors
        ]
        pointers = [*map(address, self._arrays), None, None][:4]
        kind = 1 if isinstance(activation, tuple) else 2 if activation else 0
        self._c = CConvolution(
            *pointers, address(self._transforms), outputs, self.inputs, taps, dilation, kind
        )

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
        out = empty_signal(lead + shape[0], self.channels)
        targets = map(address, (residual, plain, out[lead:]))
        if library().cs_convolve(self._pool, self._c, address(x), count, *targets):
            raise MemoryError
        return out
