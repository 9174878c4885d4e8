"""Convolutions on the C core, over signals of [time, channels].

Each activates what it reads, as vocoders' layers do, so a signal is stored only once.
"""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np

from corestage_runtime.arrays import Array
from corestage_runtime.native import PANEL, Pool, aligned_empty, ffi, lib, pointer
from corestage_runtime.ops import winograd
from corestage_runtime.ops.convolution_weights import Filters

SLOTS = ("x", "history", "residual", "output", "moments")
_SMALL_WEIGHTS = 256 << 10  # bytes, which stay in a core's own cache


class Snake(NamedTuple):
    """x + gain * sin(frequency * x) ** 2, with both for each channel."""

    frequency: Array
    gain: Array


class LeakyReLU(NamedTuple):
    """x, or slope * x where x is negative."""

    slope: float


InputActivation: TypeAlias = Snake | LeakyReLU | Literal["identity", "gelu", "gated_tanh"]
"""`gated_tanh` reads rows twice as wide: tanh of the first half times sigmoid of the second."""


@dataclass
class Moments:
    """Of each channel of a signal, over time."""

    mean: Array
    variance: Array

    @classmethod
    def unknown(cls) -> Self:
        """For a convolution to set."""
        return cls(np.zeros(0), np.zeros(0))

    @classmethod
    def of(cls, x: Array) -> Self:
        return cls(x.mean(axis=0), x.var(axis=0))

    def set_from_sums(self, sums: Array, channels: int, count: int) -> None:
        """From the C core's [blocks, 2, padded channels], which cover `count` rows."""
        self.mean, squares = sums[:, :, :channels].sum(axis=0, dtype=np.float64) / count
        self.variance = np.maximum(squares - self.mean**2, 0)


class Convolution:
    """Over a signal of [time, channels]. It activates what it reads, as vocoders' layers do."""

    def __init__(
        self,
        pool: Pool,
        filters: Filters,
        activation: InputActivation = "identity",
        *,
        dilation: int = 1,
        causal: bool = False,
        after: Literal["identity", "gelu"] = "identity",
    ) -> None:
        """The signal is padded to keep its length: before it if `causal`, else on both sides.

        `activation` applies to what it reads, and `after` to its result with the bias.
        """
        self._pool, self.filters, self._causal = pool, filters, causal
        self.reach: int = (filters.taps - 1) * dilation
        """How many other rows each output reads."""
        self._width = filters.inputs * (2 if activation == "gated_tanh" else 1)
        self._block_rows = _block_rows(filters, dilation)
        self._arrays = {"bias": self._bias(filters.bias)}
        record: dict[str, Any] = {name: slot for slot, name in enumerate(SLOTS)}
        match activation:
            case Snake():
                self._arrays |= {name: self._vector(v) for name, v in activation._asdict().items()}
                record["activation"] = lib.CS_SNAKE
            case LeakyReLU(slope):
                record |= {"activation": lib.CS_LEAKY_RELU, "slope": slope}
            case _:
                record["activation"] = getattr(lib, f"CS_{activation.upper()}")
        record |= {name: pointer(array, "float[]") for name, array in self._arrays.items()}
        record |= {
            "after": getattr(lib, f"CS_{after.upper()}"),
            "weights": pointer(filters.packed),
            "winograd": pointer(winograd.TRANSFORMS if filters.winograd else None, "cs_winograd[]"),
            "format": lib.CS_BFLOAT16 if filters.bfloat16 else lib.CS_FLOAT32,
            "outputs": filters.stride * filters.outputs,
            "inputs": filters.inputs,
            "taps": filters.taps,
            "dilation": dilation,
            "padding": self.reach if causal or filters.stride > 1 else self.reach // 2,
            "block_rows": self._block_rows,
        }
        self._op = ffi.new("cs_op *", {"kind": lib.CS_CONVOLUTION, "convolution": record})

    def __call__(
        self,
        x: Array,
        *,
        history: Array | None = None,
        affine: tuple[Array, Array] | None = None,
        bias: Array | None = None,
        residual: Array | None = None,
        share: float = 1,
        out: Array | None = None,
        add_to: Array | None = None,
        moments: Moments | None = None,
    ) -> Array:
        """share * (convolution + bias + residual), in a new array, in `out`, or added to `add_to`.

        `history` has the `reach` rows before a causal one's x. `affine` scales and shifts each
        channel before the activation. `bias` adds to the filters' own. `moments` is set to the
        result's. A transposed one that is not causal can only make a new array.
        """
        op, stride, channels = self._op.convolution, self.filters.stride, self.filters.outputs
        trimmed = 0 if self._causal or stride == 1 else self.reach  # rows, half at each end
        rows = len(x) + trimmed
        if (output := out if add_to is None else add_to) is None:
            output = aligned_empty((rows * stride, channels))
        _check(x, len(x), self._width)
        _check(history, op.padding, self._width)
        _check(residual, rows * stride, channels)
        _check(output, rows * stride, channels)
        if np.may_share_memory(x, output) or (moments and stride > 1):
            raise ValueError("a convolution cannot write over its input, or measure if transposed")

        scale, shift = map(self._vector, affine) if affine else (None, None)
        bias = self._arrays["bias"] if bias is None else self._bias(self.filters.bias + bias)
        op.scale, op.shift, op.bias = (pointer(v, "float[]") for v in (scale, shift, bias))
        op.length, op.share, op.adds = len(x), share, add_to is not None
        blocks = -(-rows // self._block_rows)
        sums = np.zeros((blocks, 2, len(bias)), np.float32) if moments else None
        slots = ffi.new("void *[]", [pointer(a) for a in (x, history, residual, output, sums)])
        self._pool.run(self._op, 1, ffi.new("cs_batch *", {"slots": slots, "rows": rows}))

        if moments and sums is not None:
            moments.set_from_sums(sums, channels, rows)
        return output[trimmed * stride // 2 :][: len(x) * stride]

    def _vector(self, values: Array) -> Array:
        if values.shape != (self.filters.inputs,):
            raise ValueError(f"{values.shape} numbers do not fit {self.filters.inputs} inputs")
        return whole_panels(values)

    def _bias(self, values: Array) -> Array:
        if values.shape != (self.filters.outputs,):
            raise ValueError(f"{values.shape} numbers do not fit {self.filters.outputs} outputs")
        return whole_panels(np.tile(values, self.filters.stride))


def whole_panels(values: Array) -> Array:
    padded = np.zeros(len(values) + -len(values) % PANEL, np.float32)
    padded[: len(values)] = values
    return padded


def _check(signal: Array | None, rows: int, channels: int) -> None:
    if signal is not None and (signal.shape, signal.dtype) != ((rows, channels), np.dtype("f")):
        raise ValueError(f"a signal must be {rows} rows of {channels} float32: {signal.shape}")


def _block_rows(filters: Filters, dilation: int) -> int:
    """Whole tiles or runs. Each block reads the weights anew, so large ones get more rows."""
    if filters.taps == 1 and filters.packed.nbytes <= _SMALL_WEIGHTS:
        return 32  # or threads would split the outputs, and each activate all of the inputs
    if not filters.winograd:
        return 384 if filters.bfloat16 or filters.inputs > 192 else 192
    period = winograd.RUN * dilation
    return period * -(-144 * min(-(-filters.inputs // 192), 3) // period)
