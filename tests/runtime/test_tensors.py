import numpy as np
import torch

from corestage_runtime.weights.tensors import BFLOAT16, widened


def test_bfloat16_is_widened_as_torch_does():
    values = torch.from_numpy(np.random.default_rng(0).normal(0, 9, (10, 100))).bfloat16()
    stored = values.view(torch.int16).numpy().view(BFLOAT16)
    assert np.array_equal(widened(stored.T[::2]), values.float().numpy().T[::2])
