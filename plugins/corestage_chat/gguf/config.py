"""A GGUF file's metadata as `config.json` and `generation_config.json`."""

from typing import Any

from corestage_shared.gguf_file import GgufFile
from corestage_stages import InvalidRequest

_MODEL_TYPES = {
    "llama": "llama",
    "qwen2": "qwen2",
    "qwen3": "qwen3",
    "gemma3": "gemma3_text",
    "phi3": "phi3",
}
_GEMMA_27B_LAYERS = 62


class _Hyperparameters:
    """The metadata under the architecture's name."""

    def __init__(self, file: GgufFile) -> None:
        self.file = file
        self.architecture = file.require("general.architecture", str)

    def size(self, key: str, default: int | None = None) -> int:
        key = f"{self.architecture}.{key}"
        if default is not None and key not in self.file.metadata:
            return default
        size = self.file.require(key, int)
        if size < 1:
            raise InvalidRequest(f"{self.file.path} is damaged: {key} is {size}")
        return size

    def optional(self, key: str, kind: type) -> Any:
        return self.file.optional(f"{self.architecture}.{key}", kind)


def model_config(file: GgufFile) -> dict[str, Any]:
    given = _Hyperparameters(file)
    if given.architecture not in _MODEL_TYPES:
        raise InvalidRequest(
            f"{file.path} has the architecture {given.architecture!r}, which is not supported. "
            f"Supported: {', '.join(_MODEL_TYPES)}"
        )
    if given.optional("expert_count", int):
        raise InvalidRequest(f"{file.path} is a mixture of experts, which is not supported")
    hidden, heads = given.size("embedding_length"), given.size("attention.head_count")
    head_dim = given.size("attention.key_length", max(hidden // heads, 1))
    context = given.size("context_length")
    embedding = file.tensor("token_embd.weight")
    if tuple(embedding.shape[1:]) != (hidden,):
        raise InvalidRequest(
            f"{file.path} is damaged: {embedding.name} has shape {embedding.shape}, "
            f"but embedding_length is {hidden}"
        )
    config = {
        "model_type": _MODEL_TYPES[given.architecture],
        "vocab_size": embedding.shape[0],
        "hidden_size": hidden,
        "intermediate_size": given.size("feed_forward_length"),
        "num_hidden_layers": given.size("block_count"),
        "num_attention_heads": heads,
        "num_key_value_heads": given.size("attention.head_count_kv", heads),
        "head_dim": head_dim,
        "rms_norm_eps": file.require(
            f"{given.architecture}.attention.layer_norm_rms_epsilon", float
        ),
        "max_position_embeddings": context,
        "tie_word_embeddings": "output.weight" not in file.tensors,
        "rope_theta": given.optional("rope.freq_base", float) or 10_000.0,
        "rope_scaling": _rope_scaling(given, context),
        "partial_rotary_factor": given.size("rope.dimension_count", head_dim) / head_dim,
        "sliding_window": given.optional("attention.sliding_window", int) or None,
    }
    if given.architecture == "gemma3":
        config |= _gemma(given, config)
    return config


def generation_config(file: GgufFile) -> dict[str, Any]:
    temperature = file.optional("general.sampling.temp", float)
    top_k = file.optional("general.sampling.top_k", int)
    config = {
        "do_sample": temperature is not None and temperature > 0,
        "temperature": temperature,
        "top_k": top_k and max(top_k, 0),  # a negative one means no limit
        "top_p": file.optional("general.sampling.top_p", float),
        "repetition_penalty": file.optional("general.sampling.penalty_repeat", float),
    }
    return {key: value for key, value in config.items() if value is not None}


def _rope_scaling(given: _Hyperparameters, context: int) -> dict[str, Any] | None:
    file = given.file
    if "rope_freqs.weight" in file.tensors:
        return {"rope_type": "divisors", "divisors": _numbers(file, "rope_freqs.weight")}
    kind = given.optional("rope.scaling.type", str) or "linear"
    factor = given.optional("rope.scaling.factor", float)
    factor = factor or given.optional("rope.scale_linear", float)  # its name in older files
    original = given.optional("rope.scaling.original_context_length", int) or context
    scaling: dict[str, Any]
    if kind == "longrope" or "rope_factors_long.weight" in file.tensors:
        scaling = {
            "rope_type": "longrope",
            "factor": context / original,
            "original_max_position_embeddings": original,
            "short_factor": _numbers(file, "rope_factors_short.weight"),
            "long_factor": _numbers(file, "rope_factors_long.weight"),
            "attention_factor": given.optional("rope.scaling.attn_factor", float),
        }
    elif kind not in ("none", "linear", "yarn"):
        raise InvalidRequest(f"{file.path} has the rotary scaling {kind!r}, which is not supported")
    elif kind == "none" or not factor:
        return None
    elif kind == "linear":
        scaling = {"rope_type": "linear", "factor": factor}
    else:
        scaling = {
            "rope_type": "yarn",
            "factor": factor,
            "original_max_position_embeddings": original,
            "attention_factor": given.optional("rope.scaling.yarn_attn_factor", float),
            "beta_fast": given.optional("rope.scaling.yarn_beta_fast", float),
            "beta_slow": given.optional("rope.scaling.yarn_beta_slow", float),
            "truncate": given.optional("rope.scaling.yarn_truncate", bool),
        }
    return {key: value for key, value in scaling.items() if value is not None}


def _gemma(given: _Hyperparameters, config: dict[str, Any]) -> dict[str, Any]:
    """What the file may leave out is the same in every published Gemma 3."""
    gemma = {
        "hidden_activation": "gelu_pytorch_tanh",
        "rope_theta": given.optional("rope.freq_base", float) or 1_000_000.0,
        "rope_local_base_freq": given.optional("rope.freq_base_swa", float) or 10_000.0,
        "final_logit_softcapping": given.optional("final_logit_softcapping", float) or None,
        "query_pre_attn_scalar": config["head_dim"],
    }
    if config["num_hidden_layers"] == _GEMMA_27B_LAYERS:  # no key records this exception
        gemma["query_pre_attn_scalar"] = config["hidden_size"] // config["num_attention_heads"]
    pattern = given.optional("attention.sliding_window_pattern", object)
    if not config["sliding_window"]:
        gemma["sliding_window_pattern"] = 1
    elif isinstance(pattern, list):
        gemma["layer_types"] = ["sliding_attention" if on else "full_attention" for on in pattern]
    else:
        gemma["sliding_window_pattern"] = given.size("attention.sliding_window_pattern", 6)
    return gemma


def _numbers(file: GgufFile, name: str) -> list[float]:
    return list(map(float, file.tensor(name).floats().ravel()))
