"""Whisper speech recognition on the C core."""

from collections.abc import Mapping
from typing import Any

from corestage_runtime import KERNEL_SETTINGS, RECOGNITION_OPTIONS, model_files
from corestage_stages import Audio, Description, Segment, Stage, StageSpec, StageType, hookimpl

_OPTIONS = {
    "task": "transcribe, or translate into English",
    "prompt": "text that might have come before: names, terms, a style of punctuation",
    "beam_size": "how many readings to follow at once; 1 by default",
    "temperature": "of the first attempt; 0 by default",
    "fallback": "false keeps a repetitive or doubtful reading, without sampling others",
    "timestamps": "false decodes each window as one segment, which drops speech more often",
    "word_timestamps": "false leaves out the words' times and confidences",
    "kept_padding": "false encodes the whole 30 s window, as the publisher does",
    **RECOGNITION_OPTIONS,
}


def _describe(spec: StageSpec) -> Description:
    from corestage_whisper.checkpoint import generation_settings
    from corestage_whisper.features import SAMPLE_RATE
    from corestage_whisper.vocabulary import Vocabulary

    tokenizer = model_files.require(spec.model, "tokenizer.json")
    languages = Vocabulary(tokenizer, generation_settings(spec.model)).languages
    return Description(languages=languages, input_sample_rate=SAMPLE_RATE)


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
            describe=_describe,
            precisions=("int8", "float32"),
            options=_OPTIONS,
            settings=KERNEL_SETTINGS,
            weight=2,
        )
    ]


@hookimpl
def corestage_claims(config: Mapping[str, Any]) -> bool:
    return config.get("model_type") == "whisper"


@hookimpl
def corestage_pull(model: str) -> None:
    model_files.pull_checkpoint(
        model, ["config.json", "tokenizer.json"], ["generation_config.json"]
    )
