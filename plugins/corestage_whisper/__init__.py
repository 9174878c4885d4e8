"""Whisper speech recognition on ONNX Runtime."""

from collections.abc import Mapping
from typing import Any

from corestage_runtime import model_files
from corestage_stages import Audio, Segment, Stage, StageSpec, StageType, hookimpl

_FILES = ("config.json", "generation_config.json", "tokenizer.json", "model.safetensors")


def _load(spec: StageSpec) -> Stage[Any]:
    from corestage_whisper.stage import WhisperStage

    return WhisperStage(spec)


@hookimpl
def corestage_stages() -> list[StageType]:
    return [
        StageType(
            kind="asr",
            takes=(Audio,),
            gives=(Segment,),
            load=_load,
            precisions=("int8", "float32"),
            options={"kept_padding": "false encodes the whole 30 s window, as the publisher does"},
            weight=2,
        )
    ]


@hookimpl
def corestage_claims(config: Mapping[str, Any]) -> bool:
    return config.get("model_type") == "whisper"


@hookimpl
def corestage_pull(model: str) -> None:
    model_files.pull(model, _FILES)
