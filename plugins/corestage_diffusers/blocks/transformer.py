"""Load diffusers' transformer with the engine's blocks and linear layers in place of its own."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from accelerate import init_empty_weights
from torch import nn

from corestage_diffusers.blocks import flux, flux2
from corestage_diffusers.blocks.block import Block
from corestage_diffusers.blocks.linear import EngineLinear
from corestage_diffusers.blocks.qwen_image import QwenImageBlock
from corestage_diffusers.blocks.team import Team
from corestage_diffusers.blocks.wan import WanBlock
from corestage_diffusers.blocks.weights import Weights
from corestage_diffusers.blocks.z_image import ZImageBlock
from corestage_diffusers.sources import LowRank, Source
from corestage_runtime import GROUP, LANES, MAX_HEAD_SIZE
from corestage_stages import InvalidRequest

_FAMILIES: dict[str, dict[str, Callable[[Weights, Any], Block]]] = {
    "Flux2Transformer2DModel": {
        "transformer_blocks": flux2.DoubleBlock,
        "single_transformer_blocks": flux2.SingleBlock,
    },
    "FluxTransformer2DModel": {
        "transformer_blocks": flux.DoubleBlock,
        "single_transformer_blocks": flux.SingleBlock,
    },
    "QwenImageTransformer2DModel": {"transformer_blocks": QwenImageBlock},
    "WanTransformer3DModel": {"blocks": WanBlock},
    "ZImageTransformer2DModel": dict.fromkeys(
        ("noise_refiner", "context_refiner", "layers"), ZImageBlock
    ),
}
"""Each one's lists of blocks."""


def empty_model(kind: Any, config: Mapping[str, Any]) -> Any:
    """Without its weights. None unless we have every part of its blocks."""
    extras = config.get("added_kv_proj_dim") or config.get("siglip_feat_dim")  # for pictures
    normed = config.get("qk_norm", True) and config.get("cross_attn_norm", True)
    if kind.__name__ not in _FAMILIES or extras or not normed:
        return None
    with init_empty_weights(include_buffers=False):
        model = kind.from_config(dict(config))
    modules = [
        module
        for name in _FAMILIES[kind.__name__]
        for module in model.get_submodule(name).modules()
    ]
    heads = [module.inner_dim // module.heads for module in modules if hasattr(module, "heads")]
    widths = [module.in_features for module in modules if isinstance(module, nn.Linear)]
    fits = all(size % GROUP == 0 for size in heads + widths) and max(heads) <= MAX_HEAD_SIZE
    return model if fits else None


def fill(
    model: Any, name: str, source: Callable[[], Source], loras: Mapping[str, LowRank], team: Team
) -> None:
    """Give an empty model its weights, and put it on the engine."""
    _check_heads(model, team)
    weights = Weights(model, source(), loras, team)
    _load_small_weights(model, weights, loras)
    blocks = []
    for attribute, make in _FAMILIES[type(model).__name__].items():
        ours = [make(weights, block) for block in getattr(model, attribute)]
        for block in ours[-1:]:
            block.last = True
        setattr(model, attribute, nn.ModuleList(ours))
        blocks += ours
    linears = {n: EngineLinear(weights, m) for n, m in model.named_modules() if _fits(m)}
    weights.pack(name, source)
    for place, linear in linears.items():
        linear.build(weights)
        model.set_submodule(place, linear)
    for stream in (stream for block in blocks for stream in block.streams):
        stream.build(weights)


def _fits(module: nn.Module) -> bool:
    return isinstance(module, nn.Linear) and module.in_features % LANES == 0


def _check_heads(model: Any, team: Team) -> None:
    for heads in {module.heads for module in model.modules() if hasattr(module, "heads")}:
        if heads % team.group.size:
            setting = "sp_size" if team.shares_tokens else "tp_size"
            raise InvalidRequest(f"{setting} must divide the model's {heads} heads")


def _load_small_weights(model: nn.Module, weights: Weights, loras: Mapping[str, LowRank]) -> None:
    """All that the engine does not multiply, in float32."""
    for name, module in model.named_modules():
        if _fits(module):
            continue
        for own, empty in list(module.named_parameters(recurse=False)):
            values = torch.from_numpy(weights.floats(f"{name}.{own}".lstrip("."), empty.shape))
            if own == "weight" and (lora := loras.get(name)):
                values += lora.up @ lora.down
            setattr(module, own, nn.Parameter(values, requires_grad=False))
