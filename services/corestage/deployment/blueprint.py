"""A config joined to the plugins that it names, and checked: all that is known before loading."""

import builtins
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise, zip_longest
from pathlib import Path
from typing import Literal, Self, TypeAlias

from corestage.deployment.blocks import ImpliedVocoder, stages_of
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
from corestage.text import phonemes
from corestage.text.lexicon import Lexicon, read_lexicon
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
    Timings,
    not_found,
)
from corestage_stages.discovery import Plugin, plugin_named

Origin: TypeAlias = Literal["config", "load", "demand"]


@dataclass(frozen=True)
class StagePlan:
    name: str
    config: StageConfig
    plugin: Plugin
    type: StageType
    pull_settings: Mapping[str, str]
    server: ServerConfig
    logs_requests: bool = False
    origin: Origin = "config"
    size_bytes: int = 0
    """Its share of the model's files. Known only for those that the memory budget must admit."""

    @property
    def on_demand(self) -> bool:
        return self.origin == "demand"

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

    @property
    def diarizes(self) -> bool:
        return self.type.kind == "diarization"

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
        self.plugin.pull(self.config.model, self.pull_settings)


@dataclass(frozen=True)
class Blueprint:
    stages: Mapping[str, StagePlan]
    pipelines: Mapping[str, PipelineConfig]
    limits: Limits
    server: ServerConfig
    lexicons: Mapping[str, Lexicon]
    """By pipeline, for those that have one."""
    voice_names: Mapping[str, str]
    """The voice that each of these names means."""
    logs_requests: bool = False

    @classmethod
    def of(cls, config: Config, *, logs_requests: bool = False) -> Self:
        stages = {}
        for block_name, block in config.stages.items():
            with _blame(f"stage {block_name!r}"):
                plugin, pulled = _plugin_of(block), _pull_settings(block, config)
                for name, (stage, kind) in stages_of(block_name, plugin, config.stages).items():
                    stages[name] = StagePlan(
                        name, stage, plugin, kind, pulled, config.server, logs_requests
                    )
        pipelines, lexicons = {}, {}
        for name, pipeline in config.pipelines.items():
            with _blame(f"pipeline {name!r}"):
                chain = _with_speakers(_with_vocoders(pipeline.stages, stages), stages)
                _check_chain(chain, stages)
                types = [(stage, stages[stage].type) for stage in chain]
                requests_for(types, Request(), pipeline.options)
                pipelines[name] = pipeline.model_copy(update={"stages": chain})
                if pipeline.lexicon:
                    lexicons[name] = _lexicon(Path(pipeline.lexicon), [kind for _, kind in types])
        pipelines |= _implied(stages, pipelines)
        limits = Limits(**config.limits.model_dump())
        return cls(stages, pipelines, limits, config.server, lexicons, config.voices, logs_requests)

    @property
    def local_stages(self) -> list[StagePlan]:
        return [stage for stage in self.stages.values() if not stage.config.address]

    def pull(self) -> None:
        for stage in self.local_stages:
            stage.pull()

    def with_stages(self, added: Mapping[str, StagePlan]) -> Self:
        """And with a pipeline for them, which comes after the others."""
        stages = {**self.stages, **added}
        pipelines = {
            name: pipeline.model_copy(update={"stages": _with_speakers(pipeline.stages, stages)})
            for name, pipeline in self.pipelines.items()
        }
        implied = _implied(stages, pipelines)
        pipelines |= {name: pipeline for name, pipeline in implied.items() if name in added}
        return replace(self, stages=stages, pipelines=pipelines)

    def without(self, names: Collection[str]) -> Self:
        """And without the pipelines that need them. None needs a diarization stage."""
        stages = {name: plan for name, plan in self.stages.items() if name not in names}
        pipelines = {}
        for name, pipeline in self.pipelines.items():
            if all(stage in stages or self.stages[stage].diarizes for stage in pipeline.stages):
                kept = tuple(stage for stage in pipeline.stages if stage in stages)
                pipelines[name] = pipeline.model_copy(update={"stages": kept})
        return replace(self, stages=stages, pipelines=pipelines)


def _plugin_of(block: StageConfig) -> Plugin:
    if block.python and block.plugin:
        return plugin_under(block.python, block.plugin)
    if block.python:
        raise InvalidRequest("a stage with a python of its own must name its plugin")
    return plugin_named(block.plugin) if block.plugin else plugin_for(block.model)


def _lexicon(path: Path, stages: Sequence[StageType]) -> Lexicon:
    if not (speakers := [stage for stage in stages if Sentence in stage.takes]):
        raise InvalidRequest("it has a lexicon, but no stage that speaks")
    lexicon = Lexicon.parse(read_lexicon(path))
    if lexicon.has_phonemes and not all(stage.phonemes for stage in speakers):
        raise phonemes.refusal(str(path))
    return lexicon


def _pull_settings(block: StageConfig, config: Config) -> dict[str, str]:
    """A plugin pulls a whole model, so a vocoder must know what its `ar` stage does without."""
    for other in config.stages.values():
        if block.kind == "vocoder" and other.kind == "ar" and other.model == block.model:
            return other.settings | block.settings
    return block.settings


def _with_vocoders(names: Sequence[str], stages: Mapping[str, StagePlan]) -> tuple[str, ...]:
    """Each block that stands for two stages is followed by its vocoder, named already or not."""
    vocoders = {s.type.block: s.name for s in stages.values() if isinstance(s.type, ImpliedVocoder)}
    chain = []
    for name, following in zip_longest(names, names[1:]):
        chain.append(name)
        if name in vocoders and following != vocoders[name]:
            chain.append(vocoders[name])
    return tuple(chain)


def _with_speakers(chain: tuple[str, ...], stages: Mapping[str, StagePlan]) -> tuple[str, ...]:
    """A chain that ends in a recogniser is followed by the first diarization stage, if any."""
    last = stages.get(chain[-1])
    if not (last and last.type.kind == "asr" and Segment in last.type.gives):
        return chain
    return (*chain, *[name for name, stage in stages.items() if stage.diarizes][:1])


def _implied(
    stages: Mapping[str, StagePlan], pipelines: Mapping[str, PipelineConfig]
) -> dict[str, PipelineConfig]:
    """A model whose stages are in no pipeline gets one, named after the first of them."""
    used = {name for pipeline in pipelines.values() for name in pipeline.stages}
    spare = [
        stage
        for stage in stages.values()
        if not (stage.name in used or stage.diarizes or isinstance(stage.type, ImpliedVocoder))
    ]
    vocoders = {(s.plugin.name, s.config.model): s.name for s in spare if Frames in s.type.takes}
    implied = {}
    for first in spare:
        if first.name not in pipelines and Frames not in first.type.takes:
            chain = _with_speakers(_with_vocoders([first.name], stages), stages)
            vocoder = vocoders.get((first.plugin.name, first.config.model))
            if len(chain) == 1 and vocoder and Frames in first.type.gives:
                chain = (first.name, vocoder)
            implied[first.name] = PipelineConfig(stages=chain)
    return implied


def _check_chain(names: Sequence[str], stages: Mapping[str, StagePlan]) -> None:
    for name in names:
        if name not in stages:
            raise not_found("stage", name, stages)
    for before, name in pairwise(["", *names]):
        if stages[name].diarizes and not (before and stages[before].type.kind == "asr"):
            raise InvalidRequest(f"{name!r} tells speakers apart, so it must follow a recogniser")
    for giver, taker in pairwise(stages[name] for name in names):
        passed = [item for item in giver.type.gives if taker.accepts(item)]
        if not passed:
            gives, takes = (
                " or ".join(FIELDS[item] for item in items if item is not Timings)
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
