"""A `talk` pipeline for a server that has been loaded with all that a conversation needs."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from corestage.deployment.blueprint import Blueprint, StagePlan
from corestage.deployment.config import DEFAULT_PRESET, PipelineConfig, load_preset
from corestage.deployment.options import requests_for
from corestage.deployment.verbs import CAN, PARTS_OF_TALK, pipelines_that
from corestage_stages import InvalidRequest, Request


def with_talk(blueprint: Blueprint, configured: Blueprint) -> Blueprint:
    """Joins the default pipelines, if there is no other way to talk and one of them was loaded."""
    parts = [pipelines_that(verb, blueprint) for verb in PARTS_OF_TALK]
    if "talk" in blueprint.pipelines or pipelines_that("talk", blueprint) or not all(parts):
        return blueprint
    names = [name for default, *_ in parts for name in blueprint.pipelines[default].stages]
    stages = [blueprint.stages[name] for name in names if not blueprint.stages[name].diarizes]
    if not (CAN["talk"](stages) and any(stage.origin == "load" for stage in stages)):
        return blueprint
    options = {}
    for key, value in _wanted_options(configured, stages).items():
        with suppress(InvalidRequest):  # none of these stages reads it
            requests_for([(stage.name, stage.type) for stage in stages], Request(), {key: value})
            options[key] = value
    talk = PipelineConfig(stages=tuple(stage.name for stage in stages), options=options)
    return replace(blueprint, pipelines={**blueprint.pipelines, "talk": talk})


def _wanted_options(configured: Blueprint, stages: Sequence[StagePlan]) -> Mapping[str, str]:
    """Those of the config's own `talk`. Or the default preset's, which yield to a stage's own."""
    if own := configured.pipelines.get("talk"):
        return own.options
    usual = load_preset(DEFAULT_PRESET).pipelines["talk"].options
    taken = {key for stage in stages for key in stage.config.options}
    return {key: value for key, value in usual.items() if key not in taken}
