"""Who said what: pyannote's segmentation, CAM++ embeddings, and clustering."""

import os
from collections.abc import Mapping
from typing import Any

from corestage_speakers import files
from corestage_stages import Audio, Description, Segment, Stage, StageSpec, StageType, hookimpl

_OPTIONS = {
    "speakers": "auto, or how many people speak; off by default",
    "speaker_similarity": "from 0 to 1; a higher one finds more speakers; 0.3 by default",
    "live": "must be false, as speakers are known only at the recording's end",
}


def _describe(_: StageSpec) -> Description:
    from corestage_speakers.features import SAMPLE_RATE

    return Description(input_sample_rate=SAMPLE_RATE)


def _load(spec: StageSpec) -> Stage[Any]:
    from corestage_speakers.stage import SpeakersStage

    return SpeakersStage(spec)


@hookimpl
def corestage_stages() -> list[StageType]:
    return [
        StageType(
            kind="diarization",
            takes=(Audio, Segment),
            gives=(Segment,),
            load=_load,
            describe=_describe,
            options=_OPTIONS,
            settings={"segmentation": f"a hub id or folder; {files.SEGMENTATION} by default"},
            weight=0,
        )
    ]


@hookimpl
def corestage_claims(model: str) -> bool:
    if os.path.isdir(model):
        return files.local_checkpoint(model) is not None
    return model == "funasr/campplus"


@hookimpl
def corestage_pull(model: str, settings: Mapping[str, str]) -> None:
    files.pull(model, settings)
