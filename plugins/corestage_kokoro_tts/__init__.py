"""Kokoro-82M, which is StyleTTS 2: a stage for the prosody, and one for the decoder."""

from collections.abc import Mapping
from typing import Any

from corestage_kokoro_tts import files
from corestage_runtime import KERNEL_SETTINGS
from corestage_shared.declarations import TIMINGS_OPTIONS, VOICE_PRECISIONS, VOLUME_OPTIONS
from corestage_stages import (
    Audio,
    Description,
    Frames,
    Sentence,
    Stage,
    StageSpec,
    StageType,
    Timings,
    hookimpl,
)


def _load_acoustic(spec: StageSpec) -> Stage[Any]:
    from corestage_kokoro_tts.acoustic import AcousticStage

    return AcousticStage(spec)


def _describe(spec: StageSpec) -> Description:
    from corestage_kokoro_tts.voices import Voices

    return Voices(spec).describe()


def _load_vocoder(spec: StageSpec) -> Stage[Any]:
    from corestage_kokoro_tts.vocoder import VocoderStage

    return VocoderStage(spec)


@hookimpl
def corestage_stages() -> list[StageType]:
    return [
        StageType(
            kind="ar",
            takes=(Sentence,),
            gives=(Frames, Timings),
            phonemes=True,
            frame_format=files.FRAME_FORMAT,
            load=_load_acoustic,
            describe=_describe,
            precisions=VOICE_PRECISIONS,
            options=VOLUME_OPTIONS
            | TIMINGS_OPTIONS
            | {"whole_sentences": "true never cuts the first sentence at a clause to start sooner"},
            settings=KERNEL_SETTINGS
            | {"voices": "a folder of voices, in place of the model's own"},
        ),
        StageType(
            kind="vocoder",
            takes=(Frames,),
            gives=(Audio,),
            frame_format=files.FRAME_FORMAT,
            load=_load_vocoder,
            precisions=VOICE_PRECISIONS,
            settings=KERNEL_SETTINGS,
            weight=4,
        ),
    ]


@hookimpl
def corestage_claims(model: str, config: Mapping[str, Any]) -> bool:
    return model == files.REPOSITORY or config.get("model_type") == "style_text_to_speech_2"


@hookimpl
def corestage_pull(model: str, settings: Mapping[str, str]) -> None:
    files.pull(model, settings)
