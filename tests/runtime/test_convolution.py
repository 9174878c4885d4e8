import numpy as np
import pytest

from corestage_runtime.native import Pool, kernel_names
from corestage_runtime.ops.convolution import Convolution, pack_convolution, pack_winograd
from corestage_stages import StageSpec


@pytest.mark.parametrize("kernels", kernel_names())
@pytest.mark.parametrize("pack", [pack_convolution, pack_winograd])
@pytest.mark.parametrize("dilation", [1, 3, 5, 9])
def test_any_length_gives_the_sum_over_taps_on_any_number_of_threads(kernels, pack, dilation):
    rng = np.random.default_rng(0)
    weight, bias = rng.normal(0, 0.1, (70, 16, 7)).astype("f"), rng.normal(size=70).astype("f")
    pools = [Pool(StageSpec(model="", threads=n, settings={"kernels": kernels})) for n in (1, 3)]
    alone, shared = (Convolution(pool, pack(weight), bias, dilation=dilation) for pool in pools)
    for count in (1, 2, 5, 37, 144, 145, 2000):
        x = rng.normal(size=(count + 6 * dilation, 16)).astype("f")
        taps = [x[i * dilation :][:count].astype(float) @ weight[:, :, i].T for i in range(7)]
        np.testing.assert_allclose(alone(x), sum(taps) + bias, atol=2e-5)
        np.testing.assert_array_equal(shared(x), alone(x))
