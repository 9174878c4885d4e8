"""The front door's gRPC calls."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor

from corestage.orchestrator.chain import Chain
from corestage.orchestrator.link import Link
from corestage.v1 import orchestrator_pb2 as pb
from corestage.wire import codec
from corestage.wire.duplex import Duplex, answer
from corestage.wire.endpoint import FRONT_CALLS, response_type
from corestage_stages import Audio, InvalidRequest, Item, Media, Segment, Text, not_found

_Call = grpc.aio.ServicerContext[Any, Any]

# What a pipeline must take and give to serve a call. Run serves any.
_ENDS: Mapping[str, tuple[type[Item], type[Item]]] = {
    "Speak": (Text, Audio),
    "Transcribe": (Audio, Segment),
    "GenerateMedia": (Text, Media),
}


@dataclass(frozen=True)
class OrchestratorService:
    links: Mapping[str, Link]
    pipelines: Mapping[str, tuple[str, ...]]

    def handlers(self) -> dict[MethodDescriptor, Callable[..., Any]]:
        return {
            method: partial(self._stream, method) if method.client_streaming else self._describe
            for method in FRONT_CALLS.values()
        }

    async def _describe(self, _: object, call: _Call) -> pb.DescribeResponse:
        return pb.DescribeResponse(
            stages=[codec.pack_info(link.info) for link in self.links.values()],
            pipelines=[{"name": name, "stages": stages} for name, stages in self.pipelines.items()],
        )

    async def _stream(self, method: MethodDescriptor, _: object, call: _Call) -> None:
        carried = method.output_type.fields_by_name

        async def handle(first: Any, duplex: Duplex) -> None:
            async def emit(item: Item, stage: str) -> None:
                if "stage" in carried:
                    await duplex.send(item, stage=stage)
                elif codec.FIELDS[type(item)] in carried:
                    await duplex.send(item)

            links = self.route(first.route, method.name)
            remaining = call.time_remaining()
            deadline = None if remaining is None else time.monotonic() + remaining
            intermediate = first.route.intermediate and "stage" in carried
            await Chain(links, first.start, emit, intermediate, deadline).run(duplex)

        await answer(call, response_type(method), handle, pcm16=True)

    def route(self, route: pb.Route, call: str) -> list[Link]:
        chains = {name: [self.links[s] for s in stages] for name, stages in self.pipelines.items()}
        verb = call.removesuffix("Media").lower()
        if route.pipeline:
            if route.pipeline not in chains:
                raise not_found("pipeline", route.pipeline, chains)
            chains = {route.pipeline: chains[route.pipeline]}
        elif call not in _ENDS and not route.model:
            raise InvalidRequest(f"name the pipeline to run. Available: {', '.join(chains)}")
        if call in _ENDS:
            takes, gives = _ENDS[call]
            chains = {
                name: chain
                for name, chain in chains.items()
                if chain[0].plan.accepts(takes) and gives in chain[-1].plan.type.gives
            }
            if not chains:
                which = (
                    f"pipeline {route.pipeline!r} cannot" if route.pipeline else "no pipeline can"
                )
                raise InvalidRequest(f"{which} {verb}")
        if route.model:
            models = {name: [link.info.model for link in chain] for name, chain in chains.items()}
            chains = {name: chain for name, chain in chains.items() if route.model in models[name]}
            if not chains:
                raise not_found("model", route.model, set().union(*models.values()))
        return chains.get(verb) or next(iter(chains.values()))
