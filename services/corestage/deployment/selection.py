"""Which models a running server has: its config's, and those that have come or gone since."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Self

from corestage.deployment.blocks import stages_of, vocoder_name
from corestage.deployment.blueprint import Blueprint, Origin, StagePlan
from corestage.deployment.config import StageConfig, block_name
from corestage.deployment.talk import with_talk
from corestage_stages import InvalidRequest
from corestage_stages.discovery import Plugin

# A pipeline of one of these names is the default for its calls.
_RESERVED = ("speak", "transcribe", "chat", "generate", "talk")


@dataclass(frozen=True)
class LocalModel:
    name: str
    plugin: Plugin
    size_bytes: int
    precision: str = ""


@dataclass(frozen=True)
class Selection:
    configured: Blueprint
    loaded: Mapping[str, LocalModel] = field(default_factory=dict)
    """Beside the config's."""
    unloaded: frozenset[str] = frozenset()
    """Of the config's."""
    downloaded: Sequence[LocalModel] = ()
    """Those to offer on demand."""

    def is_configured(self, model: str) -> bool:
        return any(stage.config.model == model for stage in self.configured.stages.values())

    def loading(self, model: LocalModel) -> Self:
        return replace(self, loaded={**self.loaded, model.name: model})

    def restoring(self, model: str) -> Self:
        return replace(self, unloaded=self.unloaded - {model})

    def unloading(self, model: str) -> Self:
        if self.is_configured(model):
            return replace(self, unloaded=self.unloaded | {model})
        return replace(self, loaded={n: m for n, m in self.loaded.items() if n != model})

    def reconfigured(self, configured: Blueprint) -> Self:
        """All of the new config's models are in service, and those that were loaded stay."""
        theirs = {stage.config.model for stage in configured.stages.values()}
        loaded = {name: model for name, model in self.loaded.items() if name not in theirs}
        return replace(self, configured=configured, loaded=loaded, unloaded=frozenset())

    def blueprint(self) -> Blueprint:
        """It reads the models' files."""
        blueprint = self._of_config()
        for model in self.loaded.values():
            blueprint = blueprint.with_stages(self._stages(blueprint, model, "load"))
        blueprint = with_talk(blueprint, self.configured)
        if not blueprint.server.load_on_demand:
            return blueprint
        offered = _offered(blueprint.stages.values())
        for model in self.downloaded:
            if model.name in offered:
                continue
            try:
                stages = self._stages(blueprint, model, "demand")
            except InvalidRequest:  # its plugin has several stages, and a config must choose
                continue
            blueprint = blueprint.with_stages(stages)
            offered |= _offered(stages.values())
        return blueprint

    def _of_config(self) -> Blueprint:
        """With `load_on_demand`, an unloaded model keeps its place in the pipelines."""
        blueprint = self.configured
        gone = {n: s for n, s in blueprint.stages.items() if s.config.model in self.unloaded}
        sizes = {model.name: model.size_bytes for model in self.downloaded}
        waiting = {}
        for name, stage in gone.items():
            if blueprint.server.load_on_demand and not stage.config.address:
                model, lazy = stage.config.model, stage.config.model_copy(update={"lazy": True})
                share = sizes.get(model, 0) // sum(s.config.model == model for s in gone.values())
                waiting[name] = replace(stage, config=lazy, origin="demand", size_bytes=share)
        blueprint = replace(blueprint, stages={**blueprint.stages, **waiting})
        return blueprint.without(gone.keys() - waiting.keys())

    def _stages(
        self, blueprint: Blueprint, model: LocalModel, origin: Origin
    ) -> dict[str, StagePlan]:
        taken = {*blueprint.stages, *self.configured.stages, *self.configured.pipelines}
        name = _free_name(model.name, taken)
        block = StageConfig(
            model=model.name, precision=model.precision or None, lazy=origin == "demand"
        )
        stages = stages_of(name, model.plugin, {name: block})
        server, logs = blueprint.server, blueprint.logs_requests
        share = model.size_bytes // len(stages)
        return {
            name: StagePlan(name, config, model.plugin, kind, {}, server, logs, origin, share)
            for name, (config, kind) in stages.items()
        }


def _free_name(model: str, taken: Collection[str]) -> str:
    stem = block_name(model)
    names = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
    return next(n for n in names if not {n, vocoder_name(n)} & {*taken, *_RESERVED})


def _offered(stages: Collection[StagePlan]) -> set[str]:
    """Their models and their voices, since one Piper voice's stages speak all the others."""
    names = {stage.config.model for stage in stages}
    for stage in stages:
        with suppress(Exception):  # whatever its plugin raises, its supervisor reports
            if stage.type.kind == "ar" and (description := stage.describe()):
                names.update(voice.name for voice in description.voices)
    return names
