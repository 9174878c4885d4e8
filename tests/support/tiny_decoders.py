"""Random weights in the layouts of TAEF2 and TAEW, which diffusers has no class for."""

import torch
from safetensors.torch import save_file


def _random(shapes, prefix):
    """Weights of these shapes. Those of 3x3 have a bias, unless they follow a doubling."""
    generator, tensors = torch.Generator().manual_seed(0), {}
    for name, (shape, biased) in shapes.items():
        weight = torch.randn(shape, generator=generator)
        tensors[f"{prefix}{name}.weight"] = 0.9 * weight / weight[0].numel() ** 0.5
        if biased:
            tensors[f"{prefix}{name}.bias"] = 0.1 * torch.randn(shape[0], generator=generator)
    return tensors


def _block(number, width, inputs):
    layers = {0: inputs, 2: width, 4: width}
    return {f"{number}.conv.{n}": ((width, read, 3, 3), True) for n, read in layers.items()}


def taef2(path):
    shapes = {"0": ((64, 32, 3, 3), True), "18": ((3, 64, 3, 3), True)}
    for number in (2, 3, 4, 7, 8, 9, 12, 13, 14, 17):
        shapes |= _block(number, 64, 64)
    for number in (2, 3, 4):
        shapes[f"{number}.pool.0"] = (256, 64, 1, 1), False
        shapes[f"{number}.pool.1"] = (256,), True
        shapes[f"{number}.pool.3"] = (64, 256, 1, 1), False
    shapes |= {str(number): ((64, 64, 3, 3), False) for number in (6, 11, 16)}
    save_file(_random(shapes, "decoder.layers."), path)
    return path


def taew(path, channels):
    """Of Wan2.1's latents with 16 channels, and of Wan2.2's with 48."""
    shapes = {"1": ((256, channels, 3, 3), True)}
    shapes["22"] = ({16: 3, 48: 12}[channels], 64, 3, 3), True
    for first, width, following, growth in ((3, 256, 128, 1), (9, 128, 64, 2), (15, 64, 64, 2)):
        for number in range(first, first + 3):
            shapes |= _block(number, width, 2 * width)
        shapes[f"{first + 4}.conv"] = (growth * width, width, 1, 1), False
        shapes[f"{first + 5}"] = (following, width, 3, 3), False
    save_file(_random(shapes, "decoder."), path)
    return path
