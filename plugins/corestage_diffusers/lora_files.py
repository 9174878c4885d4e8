"""Read LoRA files, as diffusers, PEFT, ComfyUI and Kohya's trainers write them."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from torch import Tensor

from corestage_stages import InvalidRequest

# The entries of a setting are on lines of their own, or have commas between them.
_ENTRY = re.compile(r"\s*(.+?\.safetensors(?::[^,\n]*)?)[ \t]*(?:,|$)|(\S.*)", re.MULTILINE)
_KEY = re.compile(
    r"(?P<layer>.+)"
    r"(?:\.alpha|[._]lora(?:_linear_layer)?[._](?P<half>A|B|down|up)(?:\.default)?\.weight)"
)
_HALVES = {"A": "down", "B": "up", "down": "down", "up": "up", None: "alpha"}
_PREFIX = re.compile(
    r"(?:base_model\.model\.)?"
    r"(?:(?P<component>text_encoder(?:_\d)?|transformer_2)\.|lora_te(?P<encoder>\d?)_"
    r"|(?:transformer|unet|diffusion_model)\.|lora_(?:unet|transformer)_)?"
)


@dataclass(frozen=True)
class Change:
    """A layer's weight is increased by `scale * up @ down`."""

    component: str
    """Empty for the model's first denoiser."""
    layer: str
    down: Tensor
    up: Tensor
    scale: float


def listed(setting: str) -> Iterator[tuple[Path, float]]:
    """Each FILE[:WEIGHT] of the stage's `lora`."""
    for found in _ENTRY.finditer(setting):
        entry = (found[1] or found[2]).strip()
        if Path(entry).is_file():
            yield Path(entry), 1.0
            continue
        name, _, weight = (part.strip() for part in entry.rpartition(":"))
        if not Path(name).is_file():
            raise InvalidRequest(f"found no file for the LoRA {entry}")
        if not re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)", weight):
            raise InvalidRequest(f"the weight of the LoRA {name} must be a number, not {weight!r}")
        yield Path(name), float(weight)


def read(path: Path) -> list[Change]:
    try:
        with safe_open(path, "pt") as file:
            tensors = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
            config = json.loads((file.metadata() or {}).get("lora_adapter_metadata", "{}"))
    except (SafetensorError, ValueError) as error:
        raise InvalidRequest(f"the LoRA {path} is not a whole safetensors file: {error}") from None
    layers: dict[str, dict[str, Tensor]] = defaultdict(dict)
    for key, tensor in tensors.items():
        if not (found := _KEY.fullmatch(key)):
            raise InvalidRequest(
                f"{path} is not a plain LoRA, as it holds {key}; "
                "DoRA, LoHa, LoKr and whole weights are not supported"
            )
        layers[found["layer"]][_HALVES[found["half"]]] = tensor
    if not layers:
        raise InvalidRequest(f"the LoRA {path} holds no weights")
    for name, parts in layers.items():
        if not _is_whole(parts):
            raise InvalidRequest(f"the LoRA {path} has no matching pair of matrices for {name}")
    return [_change(name, parts, config) for name, parts in layers.items()]


def _is_whole(parts: Mapping[str, Tensor]) -> bool:
    if (
        "down" not in parts
        or "up" not in parts
        or ("alpha" in parts and parts["alpha"].numel() != 1)
    ):
        return False
    down, up = parts["down"], parts["up"]
    return min(down.ndim, up.ndim) >= 2 and 0 < len(down) == math.prod(up.shape[1:])


def _change(name: str, parts: Mapping[str, Tensor], config: Mapping[str, Any]) -> Change:
    """`config` is PEFT's, with each key after its component's name, if diffusers saved one."""
    prefix = _PREFIX.match(name)
    assert prefix
    layer, component, rank = name[prefix.end() :], prefix["component"] or "", len(parts["down"])
    if (number := prefix["encoder"]) is not None:
        component = "text_encoder" if number in ("", "1") else f"text_encoder_{number}"
    own = {key.removeprefix(prefix[0]): value for key, value in config.items()}
    by_layer = (own.get("alpha_pattern") or {}).items()
    alphas = (alpha for ending, alpha in by_layer if f".{layer}".endswith(f".{ending}"))
    alpha = float(parts.get("alpha", next(alphas, own.get("lora_alpha", rank))))
    scale = alpha / (math.sqrt(rank) if own.get("use_rslora") else rank)
    return Change(component, layer, parts["down"], parts["up"], scale)
