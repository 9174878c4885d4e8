"""A CAM++ checkpoint of random weights, and a sound to give it."""

import numpy as np


def sound():
    times = np.arange(32_000) / 16_000
    noise = np.random.default_rng(0).normal(0, 0.01, len(times))
    return (0.2 * np.sin(2000 * times**2) * np.sin(9 * times) + noise).astype(np.float32)


def random_weights():
    random, weights = np.random.default_rng(0), {}

    def conv(name, *shape, bias=False):
        weights[f"{name}.weight"] = random.normal(0, np.prod(shape[1:]) ** -0.5, shape)
        if bias:
            weights[f"{name}.bias"] = random.normal(0, 0.1, shape[0])

    def norm(name, width, affine=True):
        for part in ("running_var", "weight")[: 1 + affine]:
            weights[f"{name}.{part}"] = random.uniform(0.7, 1.5, width)
        for part in ("running_mean", "bias")[: 1 + affine]:
            weights[f"{name}.{part}"] = random.normal(0, 0.02, width)

    for i, inputs in ((1, 1), (2, 32)):
        conv(f"head.conv{i}", 32, inputs, 3, 3)
        norm(f"head.bn{i}", 32)
        conv(f"head.layer{i}.0.shortcut.0", 32, 32, 1, 1)
        norm(f"head.layer{i}.0.shortcut.1", 32)
        for block, part in np.ndindex(2, 2):
            conv(f"head.layer{i}.{block}.conv{part + 1}", 32, 32, 3, 3)
            norm(f"head.layer{i}.{block}.bn{part + 1}", 32)
    conv("xvector.tdnn.linear", width := 128, 320, 5)
    norm("xvector.tdnn.nonlinear.batchnorm", width)
    for block, layers in enumerate((12, 24, 16), 1):
        for layer in range(1, layers + 1):
            name = f"xvector.block{block}.tdnnd{layer}"
            norm(f"{name}.nonlinear1.batchnorm", width)
            conv(f"{name}.linear1", 128, width, 1)
            norm(f"{name}.nonlinear2.batchnorm", 128)
            conv(f"{name}.cam_layer.linear_local", 32, 128, 3)
            conv(f"{name}.cam_layer.linear1", 64, 128, 1, bias=True)
            conv(f"{name}.cam_layer.linear2", 32, 64, 1, bias=True)
            width += 32
        norm(f"xvector.transit{block}.nonlinear.batchnorm", width)
        conv(f"xvector.transit{block}.linear", width // 2, width, 1)
        width //= 2
    norm("xvector.out_nonlinear.batchnorm", width)
    conv("xvector.dense.linear", 8, 2 * width, 1)
    norm("xvector.dense.nonlinear.batchnorm", 8, affine=False)
    return {name: array.astype(np.float32) for name, array in weights.items()}
