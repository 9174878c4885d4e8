"""Gemma 3's text model: norms on both sides of each part, and mostly sliding attention."""

from corestage_chat.models.architecture import Architecture, Config
from corestage_runtime import Blocks, Tensors
from corestage_stages import InvalidRequest

_LOCAL, _GLOBAL = "sliding_attention", "full_attention"
_DEFAULTS = {
    "vocab_size": 262_208,
    "num_attention_heads": 8,
    "num_key_value_heads": 4,
    "head_dim": 256,
    "hidden_activation": "gelu_pytorch_tanh",
    "max_position_embeddings": 131_072,
    "rms_norm_eps": 1e-6,
    "tie_word_embeddings": True,
    "query_pre_attn_scalar": 256,
    "sliding_window": 4096,
    "sliding_window_pattern": 6,
    "rope_theta": 1_000_000,
    "rope_local_base_freq": 10_000,
}


def _layers(net: Blocks) -> Blocks:
    config, x, net.norm_offset = net.config, net.x, 1
    if config.get("attn_logit_softcapping") or config.get("final_logit_softcapping"):
        raise InvalidRequest("soft-capped logits are not supported; no Gemma 3 model has them")
    angles = {kind: net.angles(rope) for kind, rope in _rotary_configs(config).items()}
    scale, pattern = config["query_pre_attn_scalar"] ** -0.5, config["sliding_window_pattern"]
    usual = [_LOCAL if (i + 1) % pattern else _GLOBAL for i in range(len(net.layers))]
    for layer, kind in zip(net.layers, config.get("layer_types") or usual, strict=True):
        window = config["sliding_window"] if kind == _LOCAL else 0
        y = net.norm(x, f"{layer.name}.input_layernorm")
        y = net.attention(y, layer, angles[kind], head_norms=True, window=window, scale=scale)
        net.norm(y, f"{layer.name}.post_attention_layernorm", add_to=x)
        y = net.norm(x, f"{layer.name}.pre_feedforward_layernorm")
        y = net.feed_forward(y, layer, config["hidden_activation"])
        net.norm(y, f"{layer.name}.post_feedforward_layernorm", add_to=x)
    net.norm(x, "norm", out=x)
    return net


def _rotary_configs(config: Config) -> dict[str, Config]:
    """Only the global layers' embeddings are scaled."""
    if _LOCAL in (by_kind := config.get("rope_parameters") or {}):
        return {kind: {**config, "rope_parameters": by_kind[kind]} for kind in (_LOCAL, _GLOBAL)}
    return {_LOCAL: {"rope_theta": config["rope_local_base_freq"]}, _GLOBAL: config}


def _complete(config: Config) -> Config:
    """The larger models also see pictures, and keep the text model's config inside their own."""
    return {**_DEFAULTS, **config.get("text_config", {}), **config}


def _text_model(stored: Tensors, config: Config) -> Tensors:
    return Tensors({name.replace("language_model.", ""): own for name, own in stored.items()})


GEMMA3 = Architecture(_layers, _complete, _text_model, lambda config: config["hidden_size"] ** 0.5)
