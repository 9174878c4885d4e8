"""Reach a running server, or start just enough of one."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from corestage.cli.flags import chosen_config
from corestage.cli.terminal import progress_bar
from corestage.client import Client
from corestage_stages import InvalidRequest, not_found

if TYPE_CHECKING:
    from corestage.deployment.blueprint import Blueprint
    from corestage.deployment.verbs import Verb


def default_model(pipeline: str) -> str:
    from corestage.deployment.config import DEFAULT_PRESET, load_preset

    preset = load_preset(DEFAULT_PRESET)
    return preset.stages[preset.pipelines[pipeline].stages[0]].model


def connect(
    server: str | None,
    verb: "Verb",
    model: str,
    precision: str | None,
    settings: Mapping[str, str] | None = None,
    *,
    options: Mapping[str, str] = {},
    speaker_model: str = "",
) -> AbstractContextManager[Client]:
    """Without `server`, runs `model`, or the one that the default preset has for `verb`.

    It also runs `speaker_model`, or the default one, if the requests' `options` ask for speakers.
    """
    if server and speaker_model:
        raise InvalidRequest("--speaker-model cannot change a running server; set it in its config")
    if server and (precision or settings):
        what = "--precision" if precision else next(iter(settings or ()))
        raise InvalidRequest(f"{what} cannot change a running server; set it in its config")
    if server:
        return Client(server)
    from corestage.deployment import speakers
    from corestage.deployment.blueprint import Blueprint
    from corestage.deployment.models import config_for
    from corestage.deployment.verbs import pipelines_that

    model = model or default_model(verb)
    config = config_for(model, verb, precision, settings)
    if speakers.asks_for_speakers(options):
        config = speakers.with_speaker_model(config, speaker_model or speakers.DEFAULT_MODEL)
    if not pipelines_that(verb, blueprint := Blueprint.of(config)):
        raise InvalidRequest(f"the model {model!r} cannot {verb}")
    return _private(blueprint, model)


def connect_to_pipeline(
    server: str | None,
    file: Path | None,
    preset: str | None,
    pipeline: str,
    options: Mapping[str, str] = {},
) -> AbstractContextManager[Client]:
    """Without `server`, runs those of the config's stages that the pipeline and `options` need."""
    if server and (file or preset):
        raise InvalidRequest("a running server has its own config")
    if server:
        return Client(server)
    from corestage.deployment.blueprint import Blueprint
    from corestage.deployment.config import PipelineConfig
    from corestage.deployment.speakers import asks_for_speakers

    config = chosen_config(file, preset)
    implied = PipelineConfig(stages=(pipeline,)) if pipeline in config.stages else None
    if not (chosen := config.pipelines.get(pipeline, implied)):
        raise not_found("pipeline", pipeline, config.pipelines)
    names = set(chosen.stages)
    if asks_for_speakers({**chosen.options, **options}):  # their stage follows without being named
        names |= {name for name, stage in Blueprint.of(config).stages.items() if stage.diarizes}
    stages = {name: stage for name, stage in config.stages.items() if name in names}
    needed = config.model_copy(update={"stages": stages, "pipelines": {pipeline: chosen}})
    return _private(Blueprint.of(needed), ", ".join(stages))


@contextmanager
def _private(blueprint: "Blueprint", label: str) -> Iterator[Client]:
    from corestage.stack.private import private_stack

    blueprint.pull()
    with ExitStack() as cleanup:
        with progress_bar() as bar:
            bar.add_task(f"Loading {label}", total=None)
            stack = cleanup.enter_context(private_stack(blueprint))
        yield cleanup.enter_context(Client(stack.address))
