import numpy as np
import pytest
import soxr

from corestage.media.resampling import Resampler
from corestage_stages import Audio


@pytest.mark.parametrize("size", [7, 480, 30_000])
@pytest.mark.parametrize(
    ("source", "rate"), [(8000, 16_000), (22_050, 16_000), (44_101, 16_000), (22_050, 8000)]
)
def test_a_stream_equals_the_whole_and_is_little_behind(source, rate, size):
    samples = np.random.default_rng(0).normal(0, 0.2, min(100_000, 400 * size)).astype("f")
    resampler, pieces, made = Resampler(rate), [], 0
    for at in range(0, len(samples), size):
        pieces.append(resampler.feed(Audio(samples[at : at + size], source)))
        made += len(pieces[-1])
        assert min(at + size, len(samples)) / source - made / rate < 0.013
    whole = soxr.resample(samples, source, rate)
    np.testing.assert_allclose(np.concatenate([*pieces, resampler.flush()]), whole, atol=1e-4)
