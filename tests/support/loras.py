"""Random LoRAs, in the layouts that trainers write."""

import torch
from safetensors.torch import save_file

RANK = 2


def pair(outputs, inputs, taps=()):
    down = torch.randn(RANK, inputs, *taps) / inputs**0.5
    return down, 0.3 * torch.randn(outputs, RANK, *[1] * len(taps))


def diffusers_layout(prefix, shapes):
    """`shapes` gives each layer's (outputs, inputs) by its name."""
    return {
        f"{prefix}.{name}.lora_{half}.weight": matrix
        for name, shape in shapes.items()
        for half, matrix in zip("AB", pair(*shape[:2], shape[2:]), strict=True)
    }


def kohya_layout(prefix, shapes, alpha=1.0):
    tensors = {}
    for name, shape in shapes.items():
        flat, (down, up) = f"{prefix}_{name.replace('.', '_')}", pair(*shape[:2], shape[2:])
        tensors |= {f"{flat}.lora_down.weight": down, f"{flat}.lora_up.weight": up}
        tensors[f"{flat}.alpha"] = torch.tensor(alpha)
    return tensors


def linear_shapes(model, within=""):
    layers = ((n, m) for n, m in model.named_modules() if isinstance(m, torch.nn.Linear))
    return {name: layer.weight.shape for name, layer in layers if within in name}


def saved(path, tensors, metadata=None):
    save_file(tensors, path, metadata)
    return path
