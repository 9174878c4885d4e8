"""Round a float matrix to integers, with a scale for each group of an output's weights."""

import numpy as np

from corestage_runtime.arrays import Array
from corestage_runtime.native import GROUP
from corestage_runtime.weights.formats import FORMATS, Quantized
from corestage_runtime.weights.tensors import widened

_WEIGHTS_AT_A_TIME = 1 << 16  # to stay in the processor's cache
_STRETCHES = np.linspace(-0.8, 0.8, 7)  # how many codes past the last one the peak is put
_SMALLEST = np.finfo(np.float16).smallest_subnormal


def quantize(weight: Array, format: str) -> Quantized:
    zero, (outputs, inputs) = FORMATS[format].zero, weight.shape
    codes = np.empty((outputs, inputs), np.uint8)
    scales = np.empty((outputs, inputs // GROUP), np.float16)
    step = -(-_WEIGHTS_AT_A_TIME // inputs)
    for start in range(0, outputs, step):
        rows = slice(start, start + step)
        # A group's weights lie along the first axis, over which numpy sums fastest.
        groups = widened(weight[rows]).reshape(-1, inputs // GROUP, GROUP).transpose(2, 0, 1).copy()
        scales[rows] = _peak_scales(groups) if format == "int8" else _search(groups, zero)
        rounded = _rounded(groups, scales[rows].astype(np.float32), zero) + zero
        codes[rows] = rounded.astype(np.uint8).transpose(1, 2, 0).reshape(-1, inputs)
    return Quantized(format, codes, scales)


def _rounded(groups: Array, scales: Array, zero: int) -> Array:
    steps = groups * (1 / np.where(np.abs(scales) < _SMALLEST, np.float32(np.inf), scales))
    return np.asarray(np.rint(steps, out=steps).clip(-zero, zero - 1, out=steps))


def _peak_scales(groups: Array) -> Array:
    """Rounded up, so that no weight is clipped."""
    exact: Array = np.abs(groups).max(axis=0) / 127
    nearest = exact.astype(np.float16)
    return np.asarray(np.where(nearest < exact, np.nextafter(nearest, np.float16(np.inf)), nearest))


def _search(groups: Array, zero: int) -> Array:
    """Try scales that put the peak near the lowest code, and fit each to the codes that it gives.

    There is one more code below zero than above, so a scale takes the sign that uses it. Errors
    count more in large weights: a plain least-squares fit shrinks those, and predicts worse.
    """
    counts = np.square(groups)
    counts += counts.mean(axis=0)
    highest, lowest = groups.max(axis=0), groups.min(axis=0)
    peaks = np.where(highest > -lowest, highest, lowest)
    best, best_gain = np.zeros_like(peaks), np.zeros_like(peaks)
    for stretch in _STRETCHES:
        codes = _rounded(groups, peaks / np.float32(-zero - stretch), zero)
        counted = codes * counts
        along = np.einsum("gij,gij->ij", counted, groups)
        fitted = along / np.maximum(np.einsum("gij,gij->ij", counted, codes), 1e-30)
        better = fitted * along > best_gain  # by how much the squared error falls
        best, best_gain = np.where(better, fitted, best), np.maximum(fitted * along, best_gain)
    return np.asarray(best)
