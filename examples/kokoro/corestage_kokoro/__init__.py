"""Kokoro-82M. One network goes from phonemes to sound, so it is one `ar` stage."""

from collections.abc import Mapping
from typing import Any

from corestage_kokoro import files
from corestage_stages import Audio, Sentence, Stage, StageSpec, StageType, hookimpl

CORESTAGE_API = "1.0"


def _load(spec: StageSpec) -> Stage[Any]:
    from corestage_kokoro.stage import Kokoro

    return Kokoro(spec)


@hookimpl
def corestage_stages() -> list[StageType]:
    settings = {"voices": "a folder of voices, in place of the model's own"}
    return [StageType(kind="ar", takes=(Sentence,), gives=(Audio,), load=_load, settings=settings)]


@hookimpl
def corestage_claims(model: str, config: Mapping[str, Any]) -> bool:
    return model == files.REPOSITORY or config.get("model_type") == "style_text_to_speech_2"


@hookimpl
def corestage_pull(model: str, settings: Mapping[str, str]) -> None:
    files.pull(model, settings)
