"""Chat models and Whisper on vLLM's CPU backend. It claims no model: name it in the config."""

from collections.abc import Mapping
from typing import Any

from corestage_runtime import model_files
from corestage_shared.declarations import CHAT_OPTIONS, ENGINE_PRECISIONS, ENGINE_SETTINGS
from corestage_stages import Audio, Message, Segment, Stage, StageSpec, StageType, Text, hookimpl

_SETTINGS = ENGINE_SETTINGS | {"kv_bytes": "the memory for keys and values; 1 GiB"}
_HEARING = {
    "task": "transcribe, or translate into English",
    "prompt": "text that might have come before: names, terms, a style of punctuation",
    "temperature": "0 by default",
    "timestamps": "false gives one segment for each window, and is faster",
}
_OPTIONAL_FILES = (
    "chat_template.jinja",
    "generation_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "normalizer.json",
    "preprocessor_config.json",
)


def _load_chat(spec: StageSpec) -> Stage[Any]:
    from corestage_vllm.chat import ChatStage

    return ChatStage(spec)


def _load_whisper(spec: StageSpec) -> Stage[Any]:
    from corestage_vllm.whisper import WhisperStage

    return WhisperStage(spec)


@hookimpl
def corestage_stages() -> list[StageType]:
    both: dict[str, Any] = {"precisions": ENGINE_PRECISIONS, "settings": _SETTINGS, "weight": 3}
    return [
        StageType(
            kind="asr",
            takes=(Audio,),
            gives=(Segment,),
            load=_load_whisper,
            options=_HEARING,
            **both,
        ),
        StageType(
            kind="ar",
            takes=(Message, Text),
            gives=(Text,),
            load=_load_chat,
            options=CHAT_OPTIONS,
            **both,
        ),
    ]


@hookimpl
def corestage_pull(model: str, settings: Mapping[str, str]) -> None:
    if "url" not in settings:
        needed = ("config.json", "tokenizer.json", "tokenizer_config.json")
        model_files.pull_checkpoint(model, needed, _OPTIONAL_FILES)
