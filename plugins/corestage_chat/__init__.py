"""Llama, Mistral, Qwen, Gemma and Phi chat models, from safetensors or GGUF, on the engine."""

from collections.abc import Mapping
from typing import Any

from corestage_runtime import DECODER_SETTINGS, model_files
from corestage_shared.declarations import CHAT_OPTIONS
from corestage_stages import Message, Stage, StageSpec, StageType, Text, hookimpl

_MODEL_TYPES = ("llama", "mistral", "qwen2", "qwen3", "gemma3_text", "gemma3", "phi3")


def _load(spec: StageSpec) -> Stage[Any]:
    from corestage_chat.stage import ChatStage

    return ChatStage(spec)


@hookimpl
def corestage_stages() -> list[StageType]:
    return [
        StageType(
            kind="ar",
            takes=(Message, Text),
            gives=(Text,),
            load=_load,
            precisions=("int8", "int4", "float32"),
            options=CHAT_OPTIONS,
            settings=DECODER_SETTINGS,
            weight=2,
        )
    ]


@hookimpl
def corestage_claims(model: str, config: Mapping[str, Any]) -> bool:
    return config.get("model_type") in _MODEL_TYPES or model_files.is_gguf(model)


@hookimpl
def corestage_pull(model: str) -> None:
    if model_files.is_gguf(model):
        model_files.pull_gguf(model)
        return
    needed = ("config.json", "tokenizer.json", "tokenizer_config.json")
    model_files.pull_checkpoint(model, needed, ("generation_config.json", "chat_template.jinja"))
