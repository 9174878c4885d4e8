"""Images, edits and video on SGLang Diffusion. It claims no model: name it in the config."""

from collections.abc import Mapping
from typing import Any

from corestage_shared.declarations import ENGINE_PRECISIONS, ENGINE_SETTINGS, RENDERING_OPTIONS
from corestage_shared.pictures import diffusers_layout
from corestage_stages import Media, Stage, StageSpec, StageType, Text, hookimpl


def _load(spec: StageSpec) -> Stage[Any]:
    from corestage_sglang.stage import SglangStage

    return SglangStage(spec)


@hookimpl
def corestage_stages() -> list[StageType]:
    return [
        StageType(
            kind="diffusion",
            takes=(Text, Media),
            gives=(Media,),
            load=_load,
            precisions=ENGINE_PRECISIONS,
            options=RENDERING_OPTIONS,
            settings=ENGINE_SETTINGS,
            weight=4,
        )
    ]


@hookimpl
def corestage_pull(model: str, settings: Mapping[str, str]) -> None:
    if "url" not in settings:
        diffusers_layout.pull(model)
