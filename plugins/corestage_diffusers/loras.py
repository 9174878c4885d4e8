"""Fit LoRAs to a model's layers. One is used whole or refused, never in part."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

import torch
from torch import nn

from corestage_diffusers import lora_files
from corestage_diffusers.lora_files import Change
from corestage_diffusers.lora_names import SWAPPED, flattened, layers_named
from corestage_diffusers.sources import LowRank
from corestage_shared.pictures.diffusers_layout import DENOISERS, Checkpoint
from corestage_stages import InvalidRequest

_ADAPTABLE_ENCODERS = ("CLIP", "T5", "UMT5")  # the starts of their classes' names


class Loras:
    def __init__(self, setting: str, checkpoint: Checkpoint) -> None:
        """`setting` is the stage's `lora`."""
        self._changes: dict[str, list[tuple[Path, float, Change]]] = defaultdict(list)
        for path, weight in lora_files.listed(setting):
            for change in lora_files.read(path):
                if not (component := _component(change, checkpoint)):
                    raise _misfit(path, f"no LoRA can change a {change.component} of this model")
                self._changes[component].append((path, weight, change))

    def fit(self, component: str, model: nn.Module) -> dict[str, LowRank]:
        """Gives the changes to its linear layers, by name. Convolutions are changed in place."""
        layers = {
            flattened(name): name
            for name, layer in model.named_modules(remove_duplicate=False)
            if isinstance(layer, nn.Linear | nn.Conv2d)
        }
        found: dict[str, list[LowRank]] = defaultdict(list)
        for path, weight, change in self._changes[component]:
            for name, part in _parts(path, weight, change, model, layers):
                found[name].append(part)
        linear = {}
        for name, parts in found.items():
            down, up = torch.cat([p.down for p in parts]), torch.cat([p.up for p in parts], 1)
            if isinstance(layer := model.get_submodule(name), nn.Conv2d):
                layer.weight.data = layer.weight.float() + (up @ down).view_as(layer.weight)
            else:
                linear[name] = LowRank(down, up)
        return linear


def _component(change: Change, checkpoint: Checkpoint) -> str | None:
    name, components = change.component, checkpoint.components
    if not name:
        return next((denoiser for denoiser in DENOISERS if denoiser in components), None)
    if name == "text_encoder_3" and name not in components:  # Kohya's T5 is third even in FLUX
        name = "text_encoder_2"
    if name not in components:
        return None
    return (
        name if name in DENOISERS or components[name][1].startswith(_ADAPTABLE_ENCODERS) else None
    )


def _parts(
    path: Path, weight: float, change: Change, model: nn.Module, layers: Mapping[str, str]
) -> Iterator[tuple[str, LowRank]]:
    """One for each of the model's layers that the changed one stands for."""
    flat = layers_named(change.layer, type(model).__name__)
    if not all(name in layers for name in flat):
        raise _misfit(path, f"the model has no layer {change.layer}")
    shapes = [model.get_parameter(f"{layers[name]}.weight").shape for name in flat]
    outputs, inputs = [shape[0] for shape in shapes], shapes[0][1:].numel()
    down, up = change.down.flatten(1).float(), change.up.flatten(1).float()
    if (len(up), down.shape[1]) != (sum(outputs), inputs):
        sizes = f"{len(up)}x{down.shape[1]} in the LoRA, and {sum(outputs)}x{inputs} in the model"
        raise _misfit(path, f"{change.layer} is {sizes}")
    up = up * (weight * change.scale)
    if not (down.isfinite().all() and up.isfinite().all()):
        raise InvalidRequest(f"the LoRA {path} has numbers that are not finite in {change.layer}")
    if flattened(change.layer) == SWAPPED:
        up = up.roll(len(up) // 2, 0)
    for name, part in zip(flat, up.split(outputs), strict=True):
        yield layers[name], LowRank(down, part)


def _misfit(path: Path, cause: str) -> InvalidRequest:
    return InvalidRequest(f"the LoRA {path} does not fit: {cause}. Was it made for another model?")
