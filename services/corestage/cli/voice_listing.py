"""Find the voices of a server, a config or a model. The hub is never asked."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

from corestage.client import Client
from corestage.deployment.blueprint import Blueprint, StagePlan
from corestage.deployment.config import Config, locate_model
from corestage.deployment.models import config_for, plugin_for
from corestage.stack.folders import voices_folder
from corestage.voices.speech_stages import clones, speaks
from corestage.voices.store import VoiceStore
from corestage_stages import CorestageError, Description, Unavailable, Voice, not_found


@dataclass(frozen=True)
class ListedVoice:
    name: str
    languages: tuple[str, ...]
    speakers: tuple[str, ...]
    model: str
    """Empty for a stored voice that none of the models can clone."""
    stored: bool | None
    """A server does not tell."""


def of_server(server: str, model: str) -> list[ListedVoice]:
    with Client(server) as client:
        stages = list(client.describe(timeout=10).stages.values())
    chosen = [stage for stage in stages if model in ("", stage.model, stage.name)]
    if not chosen:
        raise not_found("model", model, {stage.model for stage in stages})
    voices = (
        _listed(voice, stage.model, stage.description, stored=None)
        for stage in chosen
        for voice in stage.description.voices
    )
    # A vocoder may name its model's voices too.
    return list({(voice.model, voice.name): voice for voice in voices}.values())


def of_model(model: str) -> list[ListedVoice]:
    plugin_for(locate_model(model), offline=True)  # or finding it would fetch its config
    config = config_for(model, "speak")
    described = [found for name in config.stages if (found := _described(config, name))]
    if not described:
        raise CorestageError(f"the model {model!r} does not speak")
    return _with_stored(described, config)


def of_config(config: Config) -> list[ListedVoice]:
    """A stage that cannot tell its voices gets a warning, and does not hide the others'."""
    described = []
    for name in config.stages:
        try:
            if found := _described(config, name):
                described.append(found)
        except CorestageError as error:
            warnings.warn(f"no voices are listed for stage {name!r}: {error}", stacklevel=2)
    return _with_stored(described, config)


def _described(config: Config, name: str) -> tuple[StagePlan, Description] | None:
    """None for a stage that does not speak. It is loaded only if its plugin cannot tell."""
    stage = config.stages[name].model_copy(update={"lazy": False})
    if not stage.plugin:
        plugin_for(stage.model, offline=True)
    alone = Blueprint.of(config.model_copy(update={"stages": {name: stage}, "pipelines": {}}))
    if not speaks(plan := alone.stages[name]):
        return None
    if stage.address:
        raise Unavailable("it runs elsewhere; ask the running server, with --server")
    if description := plan.describe():
        return plan, description
    from corestage.stack.private import private_stack

    with private_stack(alone) as stack:
        return plan, stack.router.stages[name].info.description


def _with_stored(
    described: Sequence[tuple[StagePlan, Description]], config: Config
) -> list[ListedVoice]:
    voices, problems = VoiceStore(voices_folder(config.server)).all()
    for problem in problems:
        warnings.warn(problem, stacklevel=2)
    stored = [Voice(voice.name, voice.language) for voice in voices]
    own = [(plan.config.model, description) for plan, description in described]
    cloners = [(plan.config.model, d) for plan, d in described if clones(plan, d)]
    listed = [_listed(voice, model, d, stored=False) for model, d in own for voice in d.voices]
    for model, description in cloners or [("", Description())]:
        listed += [_listed(voice, model, description, stored=True) for voice in stored]
    return list(dict.fromkeys(listed))


def _listed(voice: Voice, model: str, stage: Description, stored: bool | None) -> ListedVoice:
    """A voice with no language of its own speaks each of its model's."""
    languages = (voice.language,) if voice.language else stage.languages
    return ListedVoice(voice.name, languages, voice.speakers, model, stored)
