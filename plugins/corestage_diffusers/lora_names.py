"""The layers of a diffusers model that a name in a LoRA stands for.

Kohya's trainers write names with underscores for dots, so names are compared in that form. They
also name layers as the model's own makers do, and one of those may be several of diffusers'.
"""

import re
from collections.abc import Mapping

SWAPPED = "final_layer_adaLN_modulation_1"
"""FLUX's makers put its shifts before its scales, and diffusers puts them after."""

_QKV = "attn.to_q attn.to_k attn.to_v"
# The makers' names for blocks and their layers. Fused layers list their parts in order.
_DOUBLE = {
    "img_attn_qkv": _QKV,
    "img_attn_proj": "attn.to_out.0",
    "txt_attn_qkv": "attn.add_q_proj attn.add_k_proj attn.add_v_proj",
    "txt_attn_proj": "attn.to_add_out",
}
_AROUND_FLUX = {
    "img_in": "x_embedder",
    "txt_in": "context_embedder",
    "final_layer_linear": "proj_out",
    SWAPPED: "norm_out.linear",
}


def _embedders(module: str) -> dict[str, str]:
    inputs = {"time": "timestep", "guidance": "guidance", "vector": "text"}
    return {
        f"{theirs}_in_{end}_layer": f"{module}.{ours}_embedder.linear_{number}"
        for theirs, ours in inputs.items()
        for number, end in enumerate(("in", "out"), 1)
    }


def _in_blocks(theirs: str, ours: str, layers: Mapping[str, str]) -> dict[str, str]:
    return {
        rf"{theirs}_(\d+)_{name}": " ".join(rf"{ours}.\1.{part}" for part in parts.split())
        for name, parts in layers.items()
    }


_FLUX_DOUBLE = _DOUBLE | {
    "img_mlp_0": "ff.net.0.proj",
    "img_mlp_2": "ff.net.2",
    "img_mod_lin": "norm1.linear",
    "txt_mlp_0": "ff_context.net.0.proj",
    "txt_mlp_2": "ff_context.net.2",
    "txt_mod_lin": "norm1_context.linear",
}
_FLUX_SINGLE = {
    "linear1": f"{_QKV} proj_mlp",
    "linear2": "proj_out",
    "modulation_lin": "norm.linear",
}
_FLUX2_DOUBLE = _DOUBLE | {
    "img_mlp_0": "ff.linear_in",
    "img_mlp_2": "ff.linear_out",
    "txt_mlp_0": "ff_context.linear_in",
    "txt_mlp_2": "ff_context.linear_out",
}
_FLUX2_SINGLE = {"linear1": "attn.to_qkv_mlp_proj", "linear2": "attn.to_out"}
_WAN_BLOCK = {
    "self_attn_([qkv])": r"attn1.to_\2",
    "self_attn_o": "attn1.to_out.0",
    "cross_attn_([qkv])": r"attn2.to_\2",
    "cross_attn_([kv])_img": r"attn2.add_\2_proj",
    "cross_attn_o": "attn2.to_out.0",
    "ffn_0": "ffn.net.0.proj",
    "ffn_2": "ffn.net.2",
}
# By the model's class: a pattern for their name, and a template for ours.
_RENAMED = {
    "FluxTransformer2DModel": {
        **_in_blocks("double_blocks", "transformer_blocks", _FLUX_DOUBLE),
        **_in_blocks("single_blocks", "single_transformer_blocks", _FLUX_SINGLE),
        **_embedders("time_text_embed"),
        **_AROUND_FLUX,
    },
    "Flux2Transformer2DModel": {
        **_in_blocks("double_blocks", "transformer_blocks", _FLUX2_DOUBLE),
        **_in_blocks("single_blocks", "single_transformer_blocks", _FLUX2_SINGLE),
        **_embedders("time_guidance_embed"),
        **_AROUND_FLUX,
        "(.*_stream_modulation.*)_lin": r"\1.linear",
    },
    "ZImageTransformer2DModel": {
        "(.*_attention)_qkv": r"\1.to_q \1.to_k \1.to_v",
        "(.*_attention)_out": r"\1.to_out.0",
    },
    "WanTransformer3DModel": {
        **_in_blocks("blocks", "blocks", _WAN_BLOCK),
        "(text|time)_embedding_0": r"condition_embedder.\1_embedder.linear_1",
        "(text|time)_embedding_2": r"condition_embedder.\1_embedder.linear_2",
        "time_projection_1": "condition_embedder.time_proj",
        "head_head": "proj_out",
    },
    "UNet2DConditionModel": {
        "(.*)_processor_to_([qkv])": r"\1.to_\2",  # as diffusers once saved them
        "(.*)_processor_to_out": r"\1.to_out.0",
        "middle_block_1_(.*)": r"mid_block.attentions.0.\1",
        **{  # SDXL's makers number its layers straight through, three to a level
            f"{theirs}_blocks_{n + first}_1_(.*)": rf"{ours}_blocks.{n // 3}.attentions.{n % 3}.\1"
            for theirs, ours, first in (("input", "down", 1), ("output", "up", 0))
            for n in range(12)
        },
    },
}


def flattened(name: str) -> str:
    """Also without the wrapper that CLIP has in some versions of transformers."""
    return name.replace(".", "_").removeprefix("text_model_")


def layers_named(name: str, model_class: str) -> list[str]:
    """Flattened, and in the order of their outputs."""
    for pattern, template in _RENAMED.get(model_class, {}).items():
        if found := re.fullmatch(pattern, flattened(name)):
            return flattened(found.expand(template)).split()
    return [flattened(name)]
