import numpy as np
import pytest

from corestage_runtime.native import Pool, kernel_names
from corestage_runtime.ops.builder import Linear
from corestage_runtime.weights.formats import FORMATS, Quantized
from corestage_runtime.weights.matrices import Matrix
from corestage_runtime.weights.quantizing import quantize
from corestage_stages import StageSpec


def times(weight, x, kernels):
    pool = Pool(StageSpec(model="", threads=2, settings={"kernels": kernels}))
    return Linear(pool, Matrix.of(weight))(x)


def error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("kernels", kernel_names())
@pytest.mark.parametrize("format", [name for name, own in FORMATS.items() if own.bits <= 8])
def test_packing_loses_nothing(format, kernels):
    rng, outputs, groups = np.random.default_rng(0), 70, 24
    codes = rng.integers(0, 2 ** FORMATS[format].bits, (outputs, 32 * groups), np.uint8)
    if format.endswith("_k"):
        factors = rng.normal(size=(outputs, groups // 8, 2)).astype("f2")
        subscales = rng.integers(-128, 128, (outputs, groups, 2), np.int8)
        matrix = Quantized(format, codes, factors, subscales)
    else:
        matrix = Quantized(format, codes, rng.normal(size=(outputs, groups)).astype("f2"))
    x = rng.integers(-127, 128, (37, 32 * groups)).astype("f")
    x[:, ::32] = 127  # so that quantising these changes nothing
    for rows in (1, 37):
        assert error(times(matrix, x[:rows], kernels), x[:rows] @ matrix.floats().T) < 1e-6


@pytest.mark.parametrize("kernels", kernel_names())
def test_an_outlier_spoils_only_its_own_group(kernels):
    rng = np.random.default_rng(0)
    weight, x = rng.normal(size=(300, 512)).astype("f"), rng.normal(size=(5, 512)).astype("f")
    weight[:, :32], x[:, 32:64] = 0, 0
    x[:, 0], weight[:, 32] = 1e4, 1e4
    assert error(times(quantize(weight, "int8"), x, kernels), x @ weight.T) < 0.01


@pytest.mark.parametrize("size", [1e-3, 1, 1e3])
def test_searching_for_scales_beats_taking_them_from_the_peak(size):
    weight = np.random.default_rng(0).normal(0, size, (64, 512)).astype("f")
    groups = weight.reshape(-1, 32)
    scales = np.take_along_axis(groups, np.abs(groups).argmax(1)[:, None], 1) / -8
    plain = np.rint(groups / scales).clip(-8, 7) * scales
    searched = quantize(weight, "int4").floats().reshape(groups.shape)
    counts = np.hypot(groups, groups.std(axis=1, keepdims=True))  # large weights count more
    assert error(counts * searched, counts * groups) < 0.96 * error(counts * plain, counts * groups)


@pytest.mark.parametrize("format", ["int8", "int5", "int4"])
def test_zeros_and_tiny_weights_stay_small(format):
    weight = np.zeros((2, 64), np.float32)
    weight[1] = 1e-12
    assert np.abs(quantize(weight, format).floats()).max() < 1e-7
