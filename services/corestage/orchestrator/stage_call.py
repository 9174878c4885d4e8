"""One request's call to one stage, tried again on another replica when that loses nothing."""

import asyncio
import math
from collections.abc import AsyncGenerator, AsyncIterable, Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass

import grpc

from corestage.monitoring.metrics import Metrics
from corestage.orchestrator.replay import replayable
from corestage.server.stage import StageHandle
from corestage.v1 import stream_pb2
from corestage.wire import local, streams
from corestage.wire.methods import STAGE_CALLS, request_type
from corestage.wire.status import error_from
from corestage_stages import CorestageError, Item, Unavailable

_ATTEMPTS = 3  # few, since the request itself may be what kills a replica
_BETWEEN_ATTEMPTS = 0.1  # seconds
_CAUSE_WITHIN = 1.0  # seconds, for a supervisor to learn why its stage has gone
_NOTABLE = 0.03  # a change of load. Each has admission look through its whole queue


@dataclass(frozen=True)
class StageCall:
    stage: StageHandle
    start: stream_pb2.Start
    deadline: float | None
    metrics: Metrics
    on_load: Callable[[], None]
    """Called when the stage has reported a new load."""

    async def outputs(self, inputs: AsyncIterable[Item]) -> AsyncGenerator[Item, None]:
        """When a replica is lost before it has given anything, the next one starts again."""
        method = STAGE_CALLS[self.stage.plan.type.kind]
        async with AsyncExitStack() as cleanup:
            meter = cleanup.enter_context(self.metrics.call(self.stage.name))
            inputs, replay = meter.reading(inputs), None
            if not self.stage.placement:  # only a stage that runs elsewhere has replicas
                inputs = replay = await cleanup.enter_async_context(replayable(inputs))
            for attempt in range(1, _ATTEMPTS + 1):
                opening = request_type(method)(start=self.start)
                try:
                    stream = await self.stage.connection.open_stream(method, self.deadline)
                    async with streams.call(stream, opening, inputs, self._note_load) as outputs:
                        async for item in outputs:
                            if replay:
                                replay.forget()
                            meter.gave(item, outputs.last.flow.busy_seconds)
                            yield item
                    return
                except grpc.RpcError as failure:
                    error = await self._blame(failure)
                repeatable = replay and replay.whole and isinstance(error, Unavailable)
                if not repeatable or attempt == _ATTEMPTS:
                    raise error
                await asyncio.sleep(_BETWEEN_ATTEMPTS)

    def _note_load(self, flow: stream_pb2.Flow) -> None:
        if flow.load and not math.isclose(flow.load, self.stage.load, rel_tol=_NOTABLE):
            self.stage.load = flow.load
            self.on_load()

    async def _blame(self, failure: grpc.RpcError) -> CorestageError:
        self.metrics.failed(self.stage.name, failure.code().name)
        error, who = error_from(failure), f"stage {self.stage.name!r}"
        if isinstance(error, Unavailable):
            self.stage.lost_a_call()
            who += " is unavailable"
        died = self.stage.placement and failure.details() == local.CUT_OFF
        cause = await self._cause_of_death() if died else ""
        error.args = (f"{who}: {cause or error}",)
        return error

    async def _cause_of_death(self) -> str:
        with suppress(TimeoutError):
            async with asyncio.timeout(_CAUSE_WITHIN):
                await self.stage.until(lambda: self.stage.state != "ready")
        return self.stage.trouble
