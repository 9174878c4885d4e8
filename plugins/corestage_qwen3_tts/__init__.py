"""Qwen3-TTS 12Hz: the talker and predictor as one stage, and an exact streaming vocoder."""

from collections.abc import Mapping
from typing import Any

from corestage_runtime import DECODER_SETTINGS, KERNEL_SETTINGS, SAMPLING_OPTIONS, model_files
from corestage_shared.declarations import VOLUME_OPTIONS
from corestage_stages import (
    Audio,
    Description,
    Frames,
    Sentence,
    Stage,
    StageSpec,
    StageType,
    hookimpl,
)

FRAME_FORMAT = "qwen3-tts.codes"
_FILES = (
    "config.json",
    "generation_config.json",
    "vocab.json",
    "merges.txt",
    "speech_tokenizer/config.json",
    "speech_tokenizer/model.safetensors",
)
_OPTIONS = {
    "instruction": "how to speak (1.7B CustomVoice), or the voice to invent (VoiceDesign)",
    "max_frames": "stop after this many frames of 80 ms",
    "whole_text": "true waits for all the text and speaks it as one utterance",
    "chunks": "frames in each chunk, such as 1,2,4; the last size repeats",
    "reference_text": "what the reference recording says, for a closer clone (Base)",
}


def _load_talker(spec: StageSpec) -> Stage[Any]:
    from corestage_qwen3_tts.talker import TalkerStage

    return TalkerStage(spec)


def _describe_talker(spec: StageSpec) -> Description:
    from corestage_qwen3_tts.voices import describe

    return describe(model_files.read_json(model_files.require(spec.model, "config.json")))


def _load_vocoder(spec: StageSpec) -> Stage[Any]:
    from corestage_qwen3_tts.vocoder import VocoderStage

    return VocoderStage(spec)


@hookimpl
def corestage_stages() -> list[StageType]:
    return [
        StageType(
            kind="ar",
            takes=(Sentence, Audio),
            gives=(Frames,),
            frame_format=FRAME_FORMAT,
            load=_load_talker,
            describe=_describe_talker,
            precisions=("int8", "int4", "float32"),
            options=SAMPLING_OPTIONS | VOLUME_OPTIONS | _OPTIONS,
            settings=DECODER_SETTINGS,
            weight=4,
        ),
        StageType(
            kind="vocoder",
            takes=(Frames,),
            gives=(Audio,),
            frame_format=FRAME_FORMAT,
            load=_load_vocoder,
            settings=KERNEL_SETTINGS,
            weight=3,
        ),
    ]


@hookimpl
def corestage_claims(config: Mapping[str, Any]) -> bool:
    return config.get("model_type") == "qwen3_tts"


@hookimpl
def corestage_pull(model: str) -> None:
    model_files.pull_checkpoint(model, _FILES)
