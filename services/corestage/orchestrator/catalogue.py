"""Models and voices, for front doors whose clients know nothing of pipelines."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath

from corestage.orchestrator.chain import Chain
from corestage.orchestrator.router import Router, Verb
from corestage.server.link import Link
from corestage_stages import Priority, Request, Voice, not_found

VERBS: tuple[Verb, ...] = ("speak", "transcribe", "chat", "generate", "talk")


def public_name(model: str) -> str:
    """A folder goes by its last part."""
    return PurePath(model).name if model.startswith("/") else model


@dataclass(frozen=True)
class Model:
    """A pipeline, under the name of its first stage's model unless another has taken that."""

    id: str
    verb: Verb
    pipeline: str
    links: Sequence[Link]

    @property
    def voices(self) -> list[Voice]:
        return [voice for link in self.links for voice in link.info.description.voices]

    @property
    def languages(self) -> tuple[str, ...]:
        return self.links[0].info.description.languages

    @property
    def media_types(self) -> tuple[str, ...]:
        return self.links[-1].info.description.media_types

    def has_voice(self, name: str) -> bool:
        return any(voice.name == name for voice in self.voices)

    def reads(self, option: str) -> bool:
        return any(option in link.plan.type.options for link in self.links)


@dataclass(frozen=True)
class Catalogue:
    router: Router

    def models(self, verbs: Iterable[Verb] = VERBS) -> list[Model]:
        """Each verb's default comes before its others."""
        found: dict[tuple[Verb, str], Model] = {}
        for verb in verbs:
            for pipeline, links in self.router.able_to(verb).items():
                name = public_name(links[0].info.model)
                name = pipeline if (verb, name) in found else name
                found[verb, name] = Model(name, verb, pipeline, links)
        return list(found.values())

    def find(self, verb: Verb, name: str) -> Model:
        """By its id or its pipeline's name. No name means the default."""
        models = self.models([verb])
        for model in models:
            if name in ("", model.id, model.pipeline):
                return model
        raise not_found("model", name or f"to {verb} with", (model.id for model in models))

    def chain(
        self, model: Model, request: Request, priority: Priority = Priority.NORMAL, **wishes: object
    ) -> Chain:
        """`wishes` are options that are left out when the model does not read them."""
        granted = {key: str(value) for key, value in wishes.items() if model.reads(key)}
        request = replace(request, options=granted | dict(request.options))
        return self.router.chain(model.verb, request, pipeline=model.pipeline, priority=priority)
