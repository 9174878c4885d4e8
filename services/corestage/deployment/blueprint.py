"""A config joined to the plugins that it names, and checked: all that is known before loading."""

import builtins
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

from corestage.deployment.config import (
    Config,
    PipelineConfig,
    ServerConfig,
    StageConfig,
)
from corestage.deployment.environment import plugin_under
from corestage.deployment.models import plugin_for
from corestage.deployment.options import requests_for
from corestage.records.info import StageInfo
from corestage.wire.codec import FIELDS
from corestage.wire.limits import Limits
from corestage_stages import (
    Description,
    Frames,
    InvalidRequest,
    Item,
    Request,
    Segment,
    Sentence,
    StageSpec,
    StageType,
    Text,
    not_found,
)
from corestage_stages.discovery import Plugin, plugin_named


@dataclass(frozen=True)
class StagePlan:
    name: str
    config: StageConfig
    plugin: Plugin
    type: StageType
    server: ServerConfig
    logs_requests: bool = False

    @property
    def info(self) -> StageInfo:
        return StageInfo(
            name=self.name,
            kind=self.type.kind,
            plugin=self.plugin.name,
            model=self.config.model,
            precision=self.config.precision or self.type.precisions[0],
            options=self.type.options,
        )

    def accepts(self, item: builtins.type[Item]) -> bool:
        """Whether it takes such items, as they are or once the orchestrator has made them text."""
        reads = Text in self.type.takes or Sentence in self.type.takes
        return item in self.type.takes or (reads and item in (Text, Segment))

    def describe(self) -> Description | None:
        """What it will offer once loaded, if its plugin can tell."""
        if not self.type.describe:
            return None
        config = self.config
        spec = StageSpec(
            model=config.model, precision=self.info.precision, settings=config.settings
        )
        return self.type.describe(spec)

    def pull(self) -> None:
        self.plugin.pull(self.config.model, self.config.settings)


@dataclass(frozen=True)
class Blueprint:
    stages: Mapping[str, StagePlan]
    pipelines: Mapping[str, PipelineConfig]
    limits: Limits
    server: ServerConfig

    @classmethod
    def of(cls, config: Config, *, logs_requests: bool = False) -> Self:
        stages = {}
        for name, stage in config.stages.items():
            with _blame(f"stage {name!r}"):
                stages[name] = StagePlan(
                    name, stage, *_resolve(stage), config.server, logs_requests
                )
        for name, pipeline in config.pipelines.items():
            with _blame(f"pipeline {name!r}"):
                _check_chain(pipeline.stages, stages)
                types = [(stage, stages[stage].type) for stage in pipeline.stages]
                requests_for(types, Request(), pipeline.options)
        pipelines = config.pipelines | _implied(stages, config.pipelines)
        return cls(stages, pipelines, Limits(**config.limits.model_dump()), config.server)

    @property
    def local_stages(self) -> list[StagePlan]:
        return [stage for stage in self.stages.values() if not stage.config.address]

    def pull(self) -> None:
        for stage in self.local_stages:
            stage.pull()


def _resolve(config: StageConfig) -> tuple[Plugin, StageType]:
    if config.python and config.plugin:
        plugin = plugin_under(config.python, config.plugin)
    elif config.python:
        raise InvalidRequest("a stage with a python of its own must name its plugin")
    else:
        plugin = plugin_named(config.plugin) if config.plugin else plugin_for(config.model)
    stage_type = plugin.stage(config.kind)
    if config.precision and config.precision not in stage_type.precisions:
        raise not_found("precision", config.precision, stage_type.precisions)
    for key in config.options.keys() - stage_type.options.keys():
        raise not_found("option", key, stage_type.options)
    for key in config.settings.keys() - stage_type.settings.keys():
        raise not_found("setting", key, stage_type.settings)
    if config.address and (config.lazy or config.unload_after):
        raise InvalidRequest("a stage that runs elsewhere cannot be loaded or unloaded from here")
    return plugin, stage_type


def _implied(
    stages: Mapping[str, StagePlan], pipelines: Mapping[str, PipelineConfig]
) -> dict[str, PipelineConfig]:
    """A model whose stages are in no pipeline gets one, named after the first of them."""
    used = {name for pipeline in pipelines.values() for name in pipeline.stages}
    spare = [stage for stage in stages.values() if stage.name not in used]
    vocoders = {(s.plugin.name, s.config.model): s.name for s in spare if Frames in s.type.takes}
    implied = {}
    for first in spare:
        if first.name not in pipelines and Frames not in first.type.takes:
            vocoder = vocoders.get((first.plugin.name, first.config.model))
            chain = (
                (first.name, vocoder) if vocoder and Frames in first.type.gives else (first.name,)
            )
            implied[first.name] = PipelineConfig(stages=chain)
    return implied


def _check_chain(names: Sequence[str], stages: Mapping[str, StagePlan]) -> None:
    for name in names:
        if name not in stages:
            raise not_found("stage", name, stages)
    for giver, taker in pairwise(stages[name] for name in names):
        passed = [item for item in giver.type.gives if taker.accepts(item)]
        if not passed:
            gives, takes = (
                " or ".join(FIELDS[item] for item in items)
                for items in (giver.type.gives, taker.type.takes)
            )
            raise InvalidRequest(f"{giver.name!r} gives {gives}, but {taker.name!r} takes {takes}")
        made, read = (f"{s.type.frame_format} of {s.config.model}" for s in (giver, taker))
        if Frames in passed and made != read:
            raise InvalidRequest(f"{giver.name!r} gives {made}, but {taker.name!r} takes {read}")


@contextmanager
def _blame(where: str) -> Iterator[None]:
    try:
        yield
    except InvalidRequest as error:
        raise InvalidRequest(f"{where}: {error}") from None
