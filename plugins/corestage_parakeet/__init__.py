"""Parakeet TDT speech recognition on the C core."""

from collections.abc import Mapping
from typing import Any

from corestage_runtime import KERNEL_SETTINGS, RECOGNITION_OPTIONS, model_files
from corestage_stages import Audio, Description, Segment, Stage, StageSpec, StageType, hookimpl

_OPTIONS = {
    "keywords": "names and terms to favour, with commas between them",
    "prompt": "any text, whose uncommon words are favoured as keywords are",
    "boost": "how strongly keywords are favoured, from 0 to 4; 1 by default",
    "word_timestamps": "false leaves out the words' times and confidences",
    # The model reads no text, so there is nothing to condition.
    **{k: v for k, v in RECOGNITION_OPTIONS.items() if k != "condition_on_previous_text"},
}


def _describe(spec: StageSpec) -> Description:
    from corestage_parakeet.features import SAMPLE_RATE
    from corestage_parakeet.vocabulary import Vocabulary

    languages = Vocabulary(model_files.require(spec.model, "tokenizer.json")).languages
    return Description(languages=languages, input_sample_rate=SAMPLE_RATE)


def _load(spec: StageSpec) -> Stage[Any]:
    from corestage_parakeet.stage import ParakeetStage

    return ParakeetStage(spec)


@hookimpl
def corestage_stages() -> list[StageType]:
    return [
        StageType(
            kind="asr",
            takes=(Audio,),
            gives=(Segment,),
            load=_load,
            describe=_describe,
            precisions=("int8", "int4", "float32"),
            options=_OPTIONS,
            settings=KERNEL_SETTINGS,
            weight=2,
        )
    ]


@hookimpl
def corestage_claims(config: Mapping[str, Any]) -> bool:
    return config.get("model_type") == "parakeet_tdt"


@hookimpl
def corestage_pull(model: str) -> None:
    model_files.pull_checkpoint(model, ["config.json", "tokenizer.json"])
