"""Find the pipeline for a call. Every gateway starts here."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from corestage.deployment.blueprint import Blueprint
from corestage.deployment.options import requests_for
from corestage.deployment.speakers import asks_for_speakers, without_speakers
from corestage.deployment.verbs import CAN, Verb, lack_of, pipelines_that
from corestage.monitoring import logs
from corestage.monitoring.metrics import Metrics
from corestage.orchestrator.admission import Admission
from corestage.orchestrator.chain import Chain, Hop
from corestage.orchestrator.cloning import Cloning
from corestage.orchestrator.traffic import Traffic
from corestage.server.stage import StageHandle
from corestage.text.lexicon import Lexicon
from corestage.voices.names import leading_voice
from corestage.voices.speech_stages import clones, has_own_voice
from corestage.voices.store import VoiceStore
from corestage_stages import (
    InvalidRequest,
    Priority,
    Request,
    not_found,
)


def _is_needed(hop: Hop) -> bool:
    return not hop.stage.plan.diarizes or asks_for_speakers(hop.options)


class Router:
    def __init__(
        self, blueprint: Blueprint, stages: Mapping[str, StageHandle], voices: VoiceStore
    ) -> None:
        self.admission, self.traffic = Admission(blueprint.limits), Traffic(blueprint.limits)
        self.metrics, self.voices = Metrics(), voices
        self.switch(blueprint, stages)

    def switch(self, blueprint: Blueprint, stages: Mapping[str, StageHandle]) -> None:
        """Chains that have been made keep the stages that they have."""
        self.stages, self.pipelines, self.limits = stages, blueprint.pipelines, blueprint.limits
        self.admission.limits = self.traffic.limits = self.traffic.buffers.limits = self.limits
        self._blueprint = blueprint
        self._cloning = Cloning(self.voices, self._recognisers())

    def _recognisers(self) -> list[StageHandle]:
        """Every stage that can transcribe by itself, starting with the default pipeline's."""
        usual = [stages[0] for stages in self.able_to("transcribe").values()]
        alone = [stage for stage in self.stages.values() if not stage.plan.diarizes]
        return [stage for stage in (*usual, *alone) if CAN["transcribe"]([stage.plan])]

    def able_to(self, verb: Verb) -> dict[str, list[StageHandle]]:
        """Each such pipeline's stages. The one named after the verb comes first."""
        names = pipelines_that(verb, self._blueprint)
        return {name: [self.stages[s] for s in self.pipelines[name].stages] for name in names}

    def voice_called(self, name: str) -> str:
        """The config's `[voices]` may give a voice other names than its own."""
        return self._blueprint.voice_names.get(name, name)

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
        if verb == "speak" and model and not request.voice and self._is_only_a_voice(model):
            model, request = "", replace(request, voice=model)
        name, stages = self.choose(verb, pipeline, model, request.voice)
        request = replace(request, voice=self.voice_called(request.voice))
        if not any("speakers" in stage.plan.type.options for stage in stages):
            request = without_speakers(request)
        types = [(stage.name, stage.plan.type) for stage in stages]
        requests = requests_for(types, request, self.pipelines[name].options)
        hops = [Hop(*pair) for pair in zip(stages, requests, strict=True)]
        hops = [hop for hop in hops if _is_needed(hop)]
        return Chain(
            name,
            hops,
            self.admission,
            self.traffic,
            self.metrics,
            priority,
            logs.request_id(request_id),
            deadline,
            self._cloning.prepare,
            self._blueprint.lexicons.get(name) or Lexicon(),
        )

    def choose(
        self, verb: Verb, pipeline: str = "", model: str = "", voice: str = ""
    ) -> tuple[str, list[StageHandle]]:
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
            raise InvalidRequest(lack_of(verb))
        if not model:
            name = self._owner_of(voice, chains) or next(iter(chains))
            return name, chains[name]
        having = [
            (name, stages)
            for name, stages in chains.items()
            if any(stage.answers_to(model) for stage in stages)
        ]
        if not having:
            raise not_found(
                "model", model, {stage.info.model for c in chains.values() for stage in c}
            )
        return min(having, key=lambda pair: len(pair[1]))

    def _is_only_a_voice(self, model: str) -> bool:
        """Each Piper voice is a model, and the stages of any one speak all that are downloaded."""
        stages = self.stages.values()
        if any(stage.answers_to(model) for stage in stages):
            return False
        return any(has_own_voice(stage.info.description, model) for stage in stages)

    def _owner_of(self, called: str, chains: Mapping[str, Sequence[StageHandle]]) -> str:
        """The first pipeline that has the voice, or else one that clones it."""
        voice = self.voice_called(called)
        stages = [(name, stage) for name, chain in chains.items() for stage in chain]
        default_may_have_it = not all(stage.described for stage in next(iter(chains.values())))
        stored = self.voices.has(voice)
        if not voice or (default_may_have_it and not stored and voice == called):
            return ""
        own = voice if stored else leading_voice(voice)
        owners = [name for name, s in stages if has_own_voice(s.info.description, own)]
        owners += [name for name, s in stages if stored and clones(s.plan, s.info.description)]
        return next(iter(owners), "")
