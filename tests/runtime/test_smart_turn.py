import numpy as np
import pytest
from transformers import WhisperFeatureExtractor

from corestage_runtime.audio.smart_turn import WINDOW, features
from tests.support.speech import RATE, noise


@pytest.mark.parametrize("seconds", [0.5, 11])
def test_the_features_are_those_that_the_model_was_trained_on(seconds):
    samples = noise(seconds, 0.1) * np.sin(np.arange(round(seconds * RATE), dtype="f") / 999)
    window = np.concatenate([np.zeros(WINDOW, "f"), samples])[-WINDOW:]
    extract = WhisperFeatureExtractor(chunk_length=8)
    (expected,) = extract(window, sampling_rate=RATE, do_normalize=True).input_features
    np.testing.assert_allclose(features(samples), expected, atol=1e-3)
