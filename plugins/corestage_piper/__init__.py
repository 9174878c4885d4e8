"""Piper text to speech, as an acoustic stage and a streaming vocoder."""

import os
from typing import Any

from corestage_piper import catalogue, phonemes
from corestage_runtime import KERNEL_SETTINGS
from corestage_shared.declarations import TIMINGS_OPTIONS, VOICE_PRECISIONS, VOLUME_OPTIONS
from corestage_stages import (
    Audio,
    Description,
    Frames,
    PublishedVoice,
    Sentence,
    Stage,
    StageSpec,
    StageType,
    Timings,
    hookimpl,
)


def _load_acoustic(spec: StageSpec) -> Stage[Any]:
    # The Chinese phonemizer would otherwise ask the hub about a tokenizer that it already has.
    os.environ["HF_HUB_OFFLINE"] = "1"
    from corestage_piper.acoustic import AcousticStage

    return AcousticStage(spec)


def _describe(spec: StageSpec) -> Description:
    return catalogue.Catalogue(spec.model).describe()


def _load_vocoder(spec: StageSpec) -> Stage[Any]:
    from corestage_piper.vocoder import VocoderStage

    return VocoderStage(spec)


@hookimpl
def corestage_stages() -> list[StageType]:
    return [
        StageType(
            kind="ar",
            takes=(Sentence,),
            gives=(Frames, Timings),
            phonemes=True,
            frame_format=catalogue.FRAME_FORMAT,
            load=_load_acoustic,
            describe=_describe,
            precisions=VOICE_PRECISIONS,
            settings=KERNEL_SETTINGS,
            options=VOLUME_OPTIONS
            | TIMINGS_OPTIONS
            | {
                "noise_scale": "how much the sound varies, 0 to 2; each voice has its default",
                "noise_w": "how much the timing varies, 0 to 2; each voice has its default",
            },
        ),
        StageType(
            kind="vocoder",
            takes=(Frames,),
            gives=(Audio,),
            frame_format=catalogue.FRAME_FORMAT,
            load=_load_vocoder,
            describe=_describe,
            precisions=VOICE_PRECISIONS,
            settings=KERNEL_SETTINGS,
            weight=2,
        ),
    ]


@hookimpl
def corestage_published_voices() -> list[PublishedVoice]:
    return catalogue.published()


@hookimpl
def corestage_claims(model: str) -> bool:
    return bool(catalogue.hub_name(model) or catalogue.local_graphs(model))


@hookimpl
def corestage_pull(model: str) -> None:
    catalogue.pull(model)
    phonemes.pull(catalogue.Catalogue(model).default)
