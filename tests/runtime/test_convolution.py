import numpy as np
import pytest

from corestage_runtime.native import Pool, kernel_names
from corestage_runtime.ops.convolution import Convolution, LeakyReLU, Moments
from corestage_runtime.ops.convolution_weights import Filters
from corestage_stages import StageSpec


def pool(threads=2, **settings):
    return Pool(StageSpec(model="", threads=threads, settings=settings))


def normal(*shape, seed=0):
    """Numbers that bfloat16 holds exactly."""
    return (np.random.default_rng(seed).integers(-64, 65, shape) / 64).astype("f")


def sum_over_taps(x, weight, dilation=1):
    reach = (weight.shape[2] - 1) * dilation
    padded = np.pad(x.astype(float), ((reach // 2, reach // 2), (0, 0)))
    return sum(padded[i * dilation :][: len(x)] @ tap for i, tap in enumerate(weight.T))


@pytest.mark.parametrize("kernels", kernel_names())
@pytest.mark.parametrize("how", [{}, {"plain": True}, {"bfloat16": True}], ids=str)
@pytest.mark.parametrize(("taps", "dilation"), [(5, 1), (7, 9), (11, 5)])
def test_any_length_gives_the_sum_over_taps_on_any_number_of_threads(kernels, how, taps, dilation):
    weight, bias = normal(70, 66, taps) / 16, normal(70)
    filters = Filters.of(weight, bias, **how)
    assert filters.winograd == (not how)
    alone, shared = (
        Convolution(pool(n, kernels=kernels), filters, dilation=dilation) for n in (1, 3)
    )
    for count in (1, 2, 5, 37, 144, 145, 900):
        x = normal(count, 66, seed=count)
        np.testing.assert_allclose(alone(x), sum_over_taps(x, weight, dilation) + bias, atol=2e-5)
        np.testing.assert_array_equal(shared(x), alone(x))


@pytest.mark.parametrize("causal", [True, False])
def test_a_transposed_convolution_overlaps_and_adds(causal):
    x, weight, bias, stride = normal(9, 5), normal(5, 3, 8), normal(3), 4
    expected = np.zeros((10 * stride, 3))
    for row, values in enumerate(x):
        expected[row * stride :][:8] += np.tensordot(values, weight, 1).T
    layer = Convolution(pool(), Filters.transposed(weight, bias, stride), causal=causal)
    np.testing.assert_allclose(layer(x), expected[0 if causal else 2 :][:36] + bias, atol=1e-5)


def test_padding_is_zero_after_the_affine_and_moments_are_the_results():
    x, weight, before = normal(500, 40), normal(24, 40, 3), normal(500, 24)
    scale, shift, bias = normal(40, seed=1), normal(40, seed=2), normal(24)
    activated = np.maximum(x * scale + shift, 0.25 * (x * scale + shift))
    expected = before + 0.5 * (sum_over_taps(activated, weight) + bias + before)
    layer, moments = Convolution(pool(), Filters.of(weight), LeakyReLU(0.25)), Moments.of(x)
    how = {"affine": (scale, shift), "bias": bias, "residual": before, "share": 0.5}
    np.testing.assert_allclose(layer(x, **how, add_to=before, moments=moments), expected, atol=2e-5)
    np.testing.assert_allclose(moments.mean, expected.mean(axis=0), atol=1e-5)
    np.testing.assert_allclose(moments.variance, expected.var(axis=0), rtol=1e-4)


def test_signals_that_do_not_fit_are_refused_before_the_core_reads_them():
    layer, x = Convolution(pool(), Filters.of(normal(4, 4, 3)), causal=True), normal(6, 4)
    for wrong in ({"history": x[:1]}, {"residual": x[:5]}, {"out": x}, {"affine": (x[0, :3],) * 2}):
        with pytest.raises(ValueError):
            layer(x, **wrong)
