import numpy as np
import pytest

from corestage_runtime.native import kernel_names
from corestage_runtime.ops.convolution import Moments
from corestage_runtime.ops.convolution_2d import Convolution2d
from tests.runtime.test_convolution import normal, pool


def sum_over_taps(x, weight):
    taps, (height, width, _) = weight.shape[2], x.shape
    padded = np.pad(x.astype(float), [(taps // 2,) * 2] * 2 + [(0, 0)])
    windows = ((padded[i:, j:], weight[:, :, i, j]) for i, j in np.ndindex(taps, taps))
    return sum(window[:height, :width] @ tap.T for window, tap in windows)


@pytest.mark.parametrize("kernels", kernel_names())
@pytest.mark.parametrize("bfloat16", [False, True])
@pytest.mark.parametrize(("taps", "doubling"), [(1, False), (3, False), (3, True)])
def test_any_size_gives_the_sum_over_taps_on_any_number_of_threads(
    kernels, bfloat16, taps, doubling
):
    weight, bias = normal(35, 40, taps, taps) / 16, normal(35)
    how = {"doubling": doubling, "bfloat16": bfloat16}
    alone, shared = (Convolution2d(pool(n, kernels=kernels), weight, bias, **how) for n in (1, 3))
    for size in ((1, 1), (2, 97), (9, 5)):
        x = normal(*size, 40)
        read = x.repeat(2, 0).repeat(2, 1) if doubling else x
        np.testing.assert_allclose(alone(x), sum_over_taps(read, weight) + bias, atol=2e-5)
        np.testing.assert_array_equal(shared(x), alone(x))


def test_padding_is_zero_after_the_activation_and_moments_are_the_results():
    x, weight, before = normal(11, 100, 8), normal(24, 8, 3, 3), normal(11, 100, 24)
    scale, shift, moments = normal(8, seed=1), normal(8, seed=2), Moments.unknown()
    scaled = x * scale + shift
    expected = before + sum_over_taps(scaled / (1 + np.exp(-scaled)), weight)
    layer = Convolution2d(pool(), weight, None, "silu")
    made = layer(x, affine=(scale, shift), add_to=before, moments=moments)
    np.testing.assert_allclose(made, expected, atol=2e-5)
    np.testing.assert_allclose(moments.mean, expected.mean(axis=(0, 1)), atol=1e-5)
    np.testing.assert_allclose(moments.variance, expected.var(axis=(0, 1)), rtol=1e-4)


def test_pictures_that_do_not_fit_are_refused_before_the_core_reads_them():
    layer, x = Convolution2d(pool(), normal(4, 4, 3, 3), None), normal(6, 6, 4)
    for wrong in ({"add_to": x[:5].copy()}, {"add_to": x}, {"affine": (x[0, 0, :3],) * 2}):
        with pytest.raises(ValueError):
            layer(x, **wrong)
    for picture in (x[:, ::2], x[..., :3].copy(), x.astype(float)):
        with pytest.raises(ValueError):
            layer(picture)
