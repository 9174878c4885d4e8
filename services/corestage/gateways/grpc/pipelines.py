"""The gRPC calls that run pipelines, and those that tell what there is."""

import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

from google.protobuf.descriptor import MethodDescriptor

from corestage.deployment.verbs import Verb
from corestage.orchestrator.catalogue import Catalogue
from corestage.orchestrator.chain import Chain
from corestage.orchestrator.router import Router
from corestage.records.info import StageInfo, StageStatus
from corestage.server.stage import StageHandle
from corestage.v1 import orchestrator_pb2 as pb
from corestage.voices.speech_stages import clones
from corestage.wire import codec
from corestage.wire.duplex import Duplex
from corestage.wire.endpoint import Call, Handlers
from corestage.wire.methods import FRONT_CALLS
from corestage_stages import Item, Voice

_VERBS: Mapping[str, Verb] = {
    "Speak": "speak",
    "Transcribe": "transcribe",
    "Chat": "chat",
    "GenerateMedia": "generate",
    "Run": "run",
}


def chain_for(router: Router, verb: Verb, first: Any, seconds: float | None = None) -> Chain:
    """From a call's first message, and the time that remains until its deadline."""
    return router.chain(
        verb,
        codec.unpack_request(first.start.params),
        pipeline=first.route.pipeline,
        model=first.route.model,
        priority=codec.unpack_priority(first.start),
        request_id=first.start.request_id,
        deadline=None if seconds is None else time.monotonic() + seconds,
    )


def _offering(stage: StageHandle, stored: list[Voice]) -> StageInfo:
    description = stage.info.description
    if not clones(stage.plan, description):
        return stage.info
    voices = (*description.voices, *stored)
    return replace(stage.info, description=replace(description, voices=voices))


@dataclass(frozen=True)
class OrchestratorService:
    router: Router
    statuses: Callable[[], Awaitable[list[StageStatus]]]

    def handlers(self) -> Handlers:
        return {
            **{FRONT_CALLS[name]: partial(self._stream, FRONT_CALLS[name]) for name in _VERBS},
            FRONT_CALLS["Describe"]: self._describe,
            FRONT_CALLS["Status"]: self._status,
        }

    async def _describe(self, _: object, call: Call) -> pb.DescribeResponse:
        stored = await Catalogue(self.router).stored_voices()
        return pb.DescribeResponse(
            stages=[codec.pack_info(_offering(s, stored)) for s in self.router.stages.values()],
            pipelines=[{"name": n, "stages": p.stages} for n, p in self.router.pipelines.items()],
        )

    async def _status(self, _: object, call: Call) -> pb.StatusResponse:
        return pb.StatusResponse(stages=map(asdict, await self.statuses()))

    async def _stream(
        self, method: MethodDescriptor, first: Any, duplex: Duplex, call: Call
    ) -> None:
        carried = method.output_type.fields_by_name

        async def emit(item: Item, stage: str) -> None:
            if "stage" in carried:
                await duplex.send(item, pcm16=True, stage=stage)
            elif codec.FIELDS[type(item)] in carried:
                await duplex.send(item, pcm16=True)

        chain = chain_for(self.router, _VERBS[method.name], first, call.time_remaining())
        await chain.run(duplex, emit, first.route.intermediate and "stage" in carried)
