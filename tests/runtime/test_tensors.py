import numpy as np
import torch

from corestage_runtime.tensors import narrowed, widened


def test_bfloat16_is_rounded_and_widened_as_torch_does():
    ties = np.array([0x3F808000, 0x3F818000, 0xBF7FFFFF, 0], np.uint32).view(np.float32)
    values = np.concatenate([ties, np.random.default_rng(0).normal(0, 9, 996).astype(np.float32)])
    strided = values.reshape(10, 100).T
    expected = torch.from_numpy(strided).bfloat16().float().numpy()
    assert np.array_equal(widened(narrowed(strided)[::2]), expected[::2])
