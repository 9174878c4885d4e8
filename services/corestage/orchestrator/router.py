"""Find the pipeline for a call. Every front door starts here."""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal, TypeAlias

from corestage.deployment.blueprint import Blueprint, StagePlan
from corestage.deployment.options import requests_for
from corestage.monitoring import logs
from corestage.orchestrator.admission import Admission
from corestage.orchestrator.chain import Chain, Hop
from corestage.orchestrator.traffic import Traffic
from corestage.server.link import Link
from corestage_stages import (
    Audio,
    InvalidRequest,
    Item,
    Media,
    Message,
    Priority,
    Request,
    Segment,
    Text,
    not_found,
)

Verb: TypeAlias = Literal["speak", "transcribe", "chat", "generate", "talk", "run"]
_Test: TypeAlias = Callable[[Sequence[StagePlan]], bool]


def _turns(takes: type[Item], gives: type[Item]) -> _Test:
    return lambda stages: (
        bool(stages) and stages[0].accepts(takes) and gives in stages[-1].type.gives
    )


_CAN: Mapping[Verb, _Test] = {
    "speak": _turns(Text, Audio),
    "transcribe": _turns(Audio, Segment),
    "chat": _turns(Message, Text),
    "generate": _turns(Text, Media),
    "talk": lambda stages: all(
        _CAN[verb](part)
        for verb, part in zip(_TALK, (stages[:1], stages[1:2], stages[2:]), strict=True)
    ),
    "run": lambda _: True,
}
_TALK: tuple[Verb, ...] = ("transcribe", "chat", "speak")


class Router:
    def __init__(self, blueprint: Blueprint, links: Mapping[str, Link]) -> None:
        self.links, self.pipelines, self.limits = links, blueprint.pipelines, blueprint.limits
        self.admission, self.traffic = Admission(blueprint.limits), Traffic(blueprint.limits)

    def able_to(self, verb: Verb) -> dict[str, list[Link]]:
        """Each such pipeline's stages. The one named after the verb comes first."""
        chains = {n: [self.links[s] for s in p.stages] for n, p in self.pipelines.items()}
        names = [name for name in chains if _CAN[verb]([link.plan for link in chains[name]])]
        return {name: chains[name] for name in sorted(names, key=lambda name: name != verb)}

    def chain(
        self,
        verb: Verb,
        request: Request,
        *,
        pipeline: str = "",
        model: str = "",
        priority: Priority = Priority.NORMAL,
        request_id: str = "",
        deadline: float | None = None,
    ) -> Chain:
        name, links = self.choose(verb, pipeline, model)
        stages = [(link.plan.name, link.plan.type) for link in links]
        requests = requests_for(stages, request, self.pipelines[name].options)
        hops = [Hop(*pair) for pair in zip(links, requests, strict=True)]
        id = logs.request_id(request_id)
        return Chain(name, hops, self.admission, self.traffic, priority, id, deadline)

    def choose(self, verb: Verb, pipeline: str = "", model: str = "") -> tuple[str, list[Link]]:
        chains = self.able_to(verb)
        if pipeline:
            if pipeline not in self.pipelines:
                raise not_found("pipeline", pipeline, self.pipelines)
            if pipeline not in chains:
                raise InvalidRequest(f"pipeline {pipeline!r} cannot {verb}")
            chains = {pipeline: chains[pipeline]}
        elif verb == "run" and not model:
            raise InvalidRequest(f"name the pipeline to run. Available: {', '.join(chains)}")
        if not chains:
            raise InvalidRequest(f"no pipeline can {verb}")
        if not model:
            return next(iter(chains.items()))
        having = [
            (name, links)
            for name, links in chains.items()
            if any(model in (link.info.model, link.plan.name) for link in links)
        ]
        if not having:
            raise not_found(
                "model", model, {link.info.model for c in chains.values() for link in c}
            )
        return min(having, key=lambda pair: len(pair[1]))
