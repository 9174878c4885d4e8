"""A GGUF file's tensors under transformers' names, with llama.cpp's rearrangements undone."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from corestage_runtime import Array, Quantized
from corestage_shared.gguf_file import GgufFile, GgufTensor
from corestage_stages import InvalidRequest

_OUTER = {"token_embd": "model.embed_tokens", "output_norm": "model.norm", "output": "lm_head"}
_LAYER = {
    "attn_norm": "input_layernorm",
    "attn_q": "self_attn.q_proj",
    "attn_k": "self_attn.k_proj",
    "attn_v": "self_attn.v_proj",
    "attn_qkv": "self_attn.qkv_proj",
    "attn_q_norm": "self_attn.q_norm",
    "attn_k_norm": "self_attn.k_norm",
    "attn_output": "self_attn.o_proj",
    "ffn_norm": "post_attention_layernorm",
    "ffn_gate": "mlp.gate_proj",
    "ffn_up": "mlp.up_proj",
    "ffn_down": "mlp.down_proj",
}
_LAYER_EXCEPTIONS = {
    "gemma3_text": {
        "post_attention_norm": "post_attention_layernorm",
        "ffn_norm": "pre_feedforward_layernorm",
        "post_ffw_norm": "post_feedforward_layernorm",
    },
    "phi3": {"ffn_up": "mlp.gate_up_proj"},
}
_IN_CONFIG = ("rope_freqs.weight", "rope_factors_long.weight", "rope_factors_short.weight")
_NAME = re.compile(r"(?:blk\.(\d+)\.)?(\w+)\.(weight|bias)")


def renamed(file: GgufFile, config: Mapping[str, Any]) -> dict[str, GgufTensor]:
    """Refuses a tensor that we cannot read or place, before any is read."""
    in_layer = _LAYER | _LAYER_EXCEPTIONS.get(config["model_type"], {})
    tensors = {}
    for name, tensor in file.tensors.items():
        tensor.check_type()
        parsed = _NAME.fullmatch(name)
        layer, module, kind = parsed.groups() if parsed else (None, "", "")
        if layer and module in in_layer:
            tensors[f"model.layers.{layer}.{in_layer[module]}.{kind}"] = tensor
        elif not layer and module in _OUTER:
            tensors[f"{_OUTER[module]}.{kind}"] = tensor
        elif name not in _IN_CONFIG:
            raise InvalidRequest(
                f"{file.path} has a tensor {name}, which {config['model_type']} models lack"
            )
    return tensors


def restored(
    name: str, tensor: GgufTensor, config: Mapping[str, Any]
) -> Iterator[tuple[str, Array | Quantized]]:
    """The one tensor, or the several that were fused into it."""
    if config["model_type"] == "gemma3_text" and name.endswith("norm.weight"):
        yield name, tensor.floats() - 1
        return
    module = name.split(".")[-2]
    outputs = _outputs(module, config)
    values = tensor.read()
    if not outputs:
        yield name, values
        return
    if tensor.shape[0] != sum(outputs.values()):
        raise InvalidRequest(
            f"{tensor.path} is damaged: {tensor.name} has {tensor.shape[0]} rows, "
            f"but the metadata says {sum(outputs.values())}"
        )
    start = 0
    for part, count in outputs.items():
        rows = np.arange(start, start + count)
        if config["model_type"] == "llama" and part in ("q_proj", "k_proj"):
            rows = _rotary_halves(rows, config["head_dim"])
        yield name.replace(module, part), values[rows]
        start += count


def _outputs(module: str, config: Mapping[str, Any]) -> dict[str, int]:
    """The parts of a module whose rows may have to move, and the rows of each."""
    queries = config["num_attention_heads"] * config["head_dim"]
    keys = config["num_key_value_heads"] * config["head_dim"]
    inner = config["intermediate_size"]
    return {
        "q_proj": {"q_proj": queries},
        "k_proj": {"k_proj": keys},
        "qkv_proj": {"q_proj": queries, "k_proj": keys, "v_proj": keys},
        "gate_up_proj": {"gate_proj": inner, "up_proj": inner},
    }.get(module, {})


def _rotary_halves(rows: Array, head_dim: int) -> Array:
    """In GGUF a Llama rotates neighbouring rows together; in transformers, a head's two halves."""
    if head_dim % 2:
        raise InvalidRequest(f"a rotary head must have an even size, not {head_dim}")
    return rows.reshape(-1, head_dim // 2, 2).swapaxes(1, 2).ravel()
