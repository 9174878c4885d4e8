"""Llama and SmolLM, and Mistral, which may have a sliding window."""

from corestage_chat.models.architecture import Architecture
from corestage_runtime import Blocks, llama_layers


def sliding_layers(net: Blocks) -> Blocks:
    return llama_layers(net, window=lambda layer: net.config.get("sliding_window") or 0)


LLAMA = Architecture(llama_layers)
MISTRAL = Architecture(sliding_layers, complete=lambda config: {"sliding_window": 4096, **config})
