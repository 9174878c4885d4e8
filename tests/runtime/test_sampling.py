import numpy as np
import pytest
import torch
import transformers

from corestage_runtime.decoding.sampling import Sampler


@pytest.mark.parametrize(
    ("temperature", "top_k", "top_p", "penalty"),
    [(0.9, 5, 1, 1), (1.5, 0, 0.7, 1), (0.5, 8, 0.9, 1.6)],
)
def test_tokens_come_with_the_probabilities_of_transformers(temperature, top_k, top_p, penalty):
    rng, seen = np.random.default_rng(0), [0, 3, 6, 7]
    logits = rng.normal(size=20).astype(np.float32)
    rules = transformers.LogitsProcessorList(
        [
            transformers.RepetitionPenaltyLogitsProcessor(float(penalty)),
            transformers.TemperatureLogitsWarper(temperature),
            transformers.TopKLogitsWarper(top_k or 20),
            transformers.TopPLogitsWarper(top_p),
        ]
    )
    expected = rules(torch.tensor([seen]), torch.tensor(logits[None])).softmax(-1)[0].numpy()
    sampler = Sampler(temperature, top_k, top_p, penalty)
    counts = np.bincount(
        [sampler.choose(logits.copy(), rng, seen) for _ in range(20_000)], minlength=20
    )
    np.testing.assert_array_equal(counts > 0, expected > 0)
    np.testing.assert_allclose(counts / 20_000, expected, atol=0.012)
