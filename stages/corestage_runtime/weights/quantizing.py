"""Round a float matrix to integers, with a scale for each group of an output's weights."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from corestage_runtime.arrays import Array
from corestage_runtime.native import GROUP, lib, pointer
from corestage_runtime.weights.formats import FORMATS, Quantized
from corestage_runtime.weights.tensors import widened

_WEIGHTS_AT_A_TIME = 1 << 18  # to stay in the processor's cache


def quantize(weight: Array, format: str) -> Quantized:
    """Round [outputs, inputs] to `int8`, `int5` or `int4`."""
    (outputs, inputs), number = weight.shape, FORMATS[format].number
    codes = np.empty((outputs, inputs), np.uint8)
    scales = np.empty((outputs, inputs // GROUP), np.float32)
    step = -(-_WEIGHTS_AT_A_TIME // inputs)

    def round_rows(start: int) -> None:
        rows = slice(start, start + step)
        groups = np.ascontiguousarray(widened(weight[rows])).reshape(scales[rows].size, GROUP)
        results = pointer(codes[rows], "uint8_t[]"), pointer(scales[rows], "float[]")
        lib.cs_round_groups(number, pointer(groups, "float[]"), len(groups), *results)

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as threads:
        list(threads.map(round_rows, range(0, outputs, step)))
    return Quantized(format, codes, scales.astype(np.float16))
