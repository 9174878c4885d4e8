"""Qwen2 is Llama with biases, and Qwen3 is Llama with a norm on each head's queries and keys."""

from functools import partial

from corestage_chat.models.architecture import Architecture, Config
from corestage_runtime import Blocks, llama_layers


def _window(config: Config, layer: int) -> int:
    """If it is turned on, the upper layers slide."""
    if not config.get("use_sliding_window"):
        return 0
    if kinds := config.get("layer_types"):
        slides = kinds[layer] == "sliding_attention"
    else:
        slides = layer >= config.get("max_window_layers", 28)
    return int(config.get("sliding_window") or 0) if slides else 0


def _layers(net: Blocks, head_norms: bool) -> Blocks:
    return llama_layers(net, head_norms=head_norms, window=partial(_window, net.config))


QWEN2 = Architecture(partial(_layers, head_norms=False))
QWEN3 = Architecture(
    partial(_layers, head_norms=True), complete=lambda config: {"head_dim": 128, **config}
)
