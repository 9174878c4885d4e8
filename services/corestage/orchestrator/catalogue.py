"""Models and voices, for gateways whose clients know nothing of pipelines."""

import asyncio
import logging
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from corestage.deployment.verbs import Verb, lack_of
from corestage.orchestrator.chain import Chain
from corestage.orchestrator.router import Router
from corestage.records.info import public_name
from corestage.server.stage import StageHandle
from corestage.voices.names import leading_voice
from corestage.voices.speech_stages import clones
from corestage_stages import Priority, Request, Unavailable, Voice, not_found
from corestage_stages.errors import NotFound

log = logging.getLogger(__name__)

# Chat comes first, as some clients chat with whichever model heads the list.
VERBS: tuple[Verb, ...] = ("chat", "speak", "transcribe", "generate", "talk")
_OPENAI_VOICES = "alloy ash ballad cedar coral echo fable marin nova onyx sage shimmer verse"


@dataclass(frozen=True)
class Model:
    """A pipeline, under the name of its first stage's model unless another has taken that."""

    id: str
    verb: Verb
    pipeline: str
    stages: Sequence[StageHandle]

    @property
    def voices(self) -> list[Voice]:
        """Its own, each once, though a vocoder may name them too."""
        voices: dict[str, Voice] = {}
        for stage in self.stages:
            for voice in stage.info.description.voices:
                voices.setdefault(voice.name, voice)
        return list(voices.values())

    @property
    def languages(self) -> tuple[str, ...]:
        return self.stages[0].info.description.languages

    @property
    def media_types(self) -> tuple[str, ...]:
        return self.stages[-1].info.description.media_types

    @property
    def clones(self) -> bool:
        return any(clones(stage.plan, stage.info.description) for stage in self.stages)

    def has_voice(self, name: str) -> bool:
        return any(voice.name in (name, leading_voice(name)) for voice in self.voices)

    def reads(self, option: str) -> bool:
        declaring = (stage for stage in self.stages if option in stage.plan.type.options)
        return any(option not in stage.info.description.refused_options for stage in declaring)


@dataclass(frozen=True)
class Catalogue:
    router: Router

    def models(self, verbs: Iterable[Verb] = VERBS) -> list[Model]:
        """Each verb's default comes before its others."""
        found: dict[tuple[Verb, str], Model] = {}
        for verb in verbs:
            for pipeline, stages in self.router.able_to(verb).items():
                name = public_name(stages[0].info.model)
                name = pipeline if (verb, name) in found else name
                found[verb, name] = Model(name, verb, pipeline, stages)
        return list(found.values())

    async def learn_voices(self) -> None:
        """Load, once, each lazy speech stage whose plugin cannot tell its voices otherwise."""
        for model in self.models(["speak"]):
            if not (first := model.stages[0]).described:
                with first.wanted(), suppress(Unavailable, TimeoutError):
                    async with asyncio.timeout(self.router.limits.queue_seconds):
                        await first.until_ready()

    async def stored_voices(self) -> list[Voice]:
        """As they are now. Each model that clones offers them after its own."""
        stages = self.router.stages.values()
        if not any(clones(stage.plan, stage.info.description) for stage in stages):
            return []
        voices, problems = await asyncio.to_thread(self.router.voices.all)
        for problem in problems:
            log.warning("%s", problem)
        return [Voice(voice.name, voice.language) for voice in voices]

    def speakers_of(self, voice: str) -> list[Model]:
        """Those that have a voice of this name or, failing any, that can clone a stored one."""
        models, voice = self.models(["speak"]), self.router.voice_called(voice)
        if owners := [model for model in models if model.has_voice(voice)]:
            return owners
        return [model for model in models if model.clones and self.router.voices.has(voice)]

    def voice_for(self, name: str) -> str:
        """The voice that a client of OpenAI's means. Their names mean "" until they are taken."""
        voice = self.router.voice_called(name)
        return "" if voice in _OPENAI_VOICES.split() and not self.speakers_of(voice) else voice

    def has(self, verb: Verb, name: str) -> bool:
        return any(name in (model.id, model.pipeline) for model in self.models([verb]))

    def find(self, verb: Verb, name: str) -> Model:
        """By its id or its pipeline's name. No name means the default."""
        models = self.models([verb])
        for model in models:
            if name in ("", model.id, model.pipeline):
                return model
        if not models:
            raise NotFound(lack_of(verb), "model")
        raise not_found("model", name, (model.id for model in models))

    def chain(
        self, model: Model, request: Request, priority: Priority = Priority.NORMAL, **wishes: object
    ) -> Chain:
        """`wishes` are options that are left out when the model does not read them."""
        granted = {key: str(value) for key, value in wishes.items() if model.reads(key)}
        request = replace(request, options=granted | dict(request.options))
        return self.router.chain(model.verb, request, pipeline=model.pipeline, priority=priority)
