"""A stage's calls."""

import asyncio
import math
import os
import time
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from uuid import uuid4

from google.protobuf.descriptor import MethodDescriptor

from corestage.host.launch import Launch
from corestage.host.scheduler import Scheduler
from corestage.monitoring import logs
from corestage.records.info import StageInfo
from corestage.v1 import ar_pb2, stage_pb2, stream_pb2
from corestage.wire import codec
from corestage.wire.duplex import Duplex
from corestage.wire.endpoint import Call, Handlers
from corestage.wire.methods import DESCRIBE_STAGE, STAGE_CALLS
from corestage.wire.tasks import in_background
from corestage_runtime.machine.topology import machine_id
from corestage_stages import (
    Audio,
    Context,
    Description,
    Frames,
    InvalidRequest,
    Item,
    Request,
    Stage,
    StageType,
    not_found,
)
from corestage_stages.items import FOR_CLIENT

_REPORT_EVERY = 0.5  # seconds


@dataclass(frozen=True)
class StageService:
    launch: Launch
    type: StageType
    stage: Stage[Any]
    description: Description
    scheduler: Scheduler
    replica: str = field(default_factory=lambda: uuid4().hex)

    def handlers(self) -> Handlers:
        stream = STAGE_CALLS[self.type.kind]
        handlers: dict[MethodDescriptor, Callable[..., Any]] = {
            stream: self._grpc_stream,
            DESCRIBE_STAGE: self._describe,
        }
        if self.type.kind == "ar":
            handlers[stream.containing_service.methods_by_name["Tokenize"]] = self._tokenize
        return handlers

    async def _describe(self, _: object, call: Call) -> stage_pb2.DescribeStageResponse:
        info = StageInfo(
            name=self.launch.name,
            kind=self.type.kind,
            plugin=self.launch.plugin,
            model=self.launch.model,
            precision=self.launch.precision,
            options=self.type.options,
            description=self.description,
        )
        return stage_pb2.DescribeStageResponse(
            stage=codec.pack_info(info),
            replica=self.replica,
            machine=machine_id(),
            cpus=sorted(os.sched_getaffinity(0)),
        )

    async def _tokenize(self, asked: ar_pb2.TokenizeRequest, _: Call) -> ar_pb2.TokenizeResponse:
        request = self._request(asked.params)
        ids = await self.scheduler.call(lambda: self.stage.tokenize(asked.text, request))
        return ar_pb2.TokenizeResponse(ids=ids)

    async def _grpc_stream(self, first: Any, duplex: Duplex, call: Call) -> None:
        remaining = call.time_remaining()
        await self.stream(
            first, duplex, None if remaining is None else time.monotonic() + remaining
        )

    async def stream(self, first: Any, duplex: Duplex, deadline: float | None) -> None:
        declared = (*self.type.gives, *FOR_CLIENT)

        async def send(items: Sequence[Item], busy: float) -> None:
            for item in items:
                if not isinstance(item, declared):
                    raise TypeError(f"the stage gave {type(item).__name__} without declaring it")
            await duplex.send(
                *items, flow={"load": self.scheduler.load.share, "busy_seconds": busy}
            )

        context = Context(
            request_id=logs.request_id(first.start.request_id),
            priority=codec.unpack_priority(first.start),
            deadline=deadline,
        )
        with logs.logged(context.request_id):
            request = self._request(first.start.params)
            async with in_background(self._report_load(duplex)):
                await self.scheduler.serve(request, context, self._checked(duplex), send)

    async def _report_load(self, duplex: Duplex) -> None:
        """A stream may give no item for minutes, and admission cannot wait for one."""
        if not duplex.window.size:  # such a caller expects an item in every message
            return
        reported = 0.0
        while True:
            await asyncio.sleep(_REPORT_EVERY)
            if not math.isclose(load := self.scheduler.load.share, reported, rel_tol=0.1):
                duplex.send_flow(load=load)
                reported = load

    def _request(self, params: stream_pb2.Params) -> Request:
        request = codec.unpack_request(params)
        for key in request.options.keys() - self.type.options.keys():
            raise not_found("option", key, self.type.options)
        if self.type.kind == "asr":
            self.description.check_language(request)
        return replace(request, options=self.launch.options | dict(request.options))

    async def _checked(self, inputs: Duplex) -> AsyncIterator[Item]:
        """Plugins see only what they declared that they take."""
        rate = self.description.input_sample_rate
        async for item in inputs:
            if not isinstance(item, self.type.takes):
                takes = " or ".join(codec.FIELDS[kind] for kind in self.type.takes)
                raise InvalidRequest(f"it takes {takes}, not {codec.FIELDS[type(item)]}")
            if isinstance(item, Frames) and item.format != self.type.frame_format:
                raise InvalidRequest(f"it takes {self.type.frame_format} frames, not {item.format}")
            if isinstance(item, Audio) and rate not in (0, item.sample_rate):
                raise InvalidRequest(f"it takes audio at {rate} Hz, not {item.sample_rate}")
            yield item
