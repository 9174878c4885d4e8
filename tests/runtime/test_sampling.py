import numpy as np
import pytest
import torch
import transformers

from corestage_chat.logits import Biases
from corestage_runtime.decoding.sampling import Sampler
from corestage_stages import Request


@pytest.mark.parametrize(
    ("temperature", "top_k", "top_p", "penalty", "min_p"),
    [(0.9, 5, 1, 1, 0), (1.5, 0, 0.7, 1, 0), (0.5, 8, 0.9, 1.6, 0), (1.2, 0, 0.95, 1, 0.3)],
)
def test_tokens_come_with_the_probabilities_of_transformers(
    temperature, top_k, top_p, penalty, min_p
):
    rng, seen = np.random.default_rng(0), [0, 3, 6, 7]
    logits = rng.normal(size=20).astype(np.float32)
    rules = transformers.LogitsProcessorList(
        [
            transformers.RepetitionPenaltyLogitsProcessor(float(penalty)),
            transformers.TemperatureLogitsWarper(temperature),
            transformers.TopKLogitsWarper(top_k or 20),
            transformers.TopPLogitsWarper(top_p),
            transformers.MinPLogitsWarper(min_p),
        ]
    )
    expected = rules(torch.tensor([seen]), torch.tensor(logits[None])).softmax(-1)[0].numpy()
    sampler = Sampler(temperature, top_k, top_p, penalty, min_p)
    counts = np.bincount(
        [sampler.choose(logits.copy(), rng, seen) for _ in range(20_000)], minlength=20
    )
    np.testing.assert_array_equal(counts > 0, expected > 0)
    np.testing.assert_allclose(counts / 20_000, expected, atol=0.012)


def test_biases_follow_openais_formula():
    options = {
        "frequency_penalty": "0.5",
        "presence_penalty": "2",
        "logit_bias": '{"0": 7, "3": -1}',
    }
    biases, logits = Biases(Request(options=options), 4), np.ones(4, np.float32)
    for token in (0, 1, 1, 1):
        biases.count(token)
    biases.apply(logits)
    assert logits.tolist() == [1 + 7 - 0.5 - 2, 1 - 3 * 0.5 - 2, 1, 1 - 1]
