"""Phi-3 and Phi-4-mini: Mistral's layers, stored with their matrices stacked."""

import numpy as np

from corestage_chat.models.architecture import Architecture, Config
from corestage_chat.models.llama import sliding_layers
from corestage_runtime import Tensors


def _unstack(stored: Tensors, config: Config) -> Tensors:
    heads = config["num_attention_heads"]
    size = config.get("head_dim") or config["hidden_size"] // heads
    queries, keys = heads * size, (config.get("num_key_value_heads") or heads) * size
    stacks = {
        "qkv_proj": (("q_proj", "k_proj", "v_proj"), [queries, queries + keys]),
        "gate_up_proj": (("gate_proj", "up_proj"), [config["intermediate_size"]]),
    }
    tensors = Tensors(stored)
    for stack, (parts, cuts) in stacks.items():
        for name in [name for name in stored if f".{stack}." in name]:
            for part, rows in zip(parts, np.split(tensors.pop(name), cuts), strict=True):
                tensors[name.replace(stack, part)] = rows
    return tensors


PHI3 = Architecture(sliding_layers, rename=_unstack)
