"""The orchestrator's connection to one stage."""

from collections.abc import AsyncIterable, AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, Literal

import grpc
from grpc_health.v1 import health_pb2

from corestage.blueprint import StagePlan
from corestage.v1 import stage_pb2, stream_pb2
from corestage.wire import codec, duplex
from corestage.wire.endpoint import (
    CHANNEL_OPTIONS,
    DESCRIBE_STAGE,
    STAGE_CALLS,
    caller,
    request_type,
)
from corestage.wire.status import error_from
from corestage_stages import Item, Unavailable

_CHECK: Any = health_pb2.DESCRIPTOR.services_by_name["Health"].methods_by_name["Check"]


class Link:
    def __init__(self, plan: StagePlan, address: str) -> None:
        self.plan, self.address, self.info = plan, address, plan.info
        self.state: Literal["starting", "ready", "restarting", "unreachable"] = "starting"
        self._channel = grpc.aio.insecure_channel(address, CHANNEL_OPTIONS)
        self._method = STAGE_CALLS[plan.type.kind]
        self._start_call = caller(self._channel, self._method)

    async def connect(self, timeout: float) -> bool:
        """Become ready, if the stage answers in time."""
        describe = caller(self._channel, DESCRIBE_STAGE)
        try:
            reply = await describe(
                stage_pb2.DescribeStageRequest(), timeout=timeout, wait_for_ready=True
            )
        except grpc.RpcError:
            return False
        self.info, self.state = codec.unpack_info(reply.stage), "ready"
        return True

    async def healthy(self, timeout: float) -> bool:
        check = caller(self._channel, _CHECK)
        try:
            reply = await check(health_pb2.HealthCheckRequest(), timeout=timeout)
        except grpc.RpcError:
            return False
        return bool(reply.status == health_pb2.HealthCheckResponse.SERVING)

    def require_ready(self) -> None:
        if self.state != "ready":
            raise Unavailable(f"stage {self.plan.name!r} is {self.state}; try again shortly")

    @asynccontextmanager
    async def call(
        self, start: stream_pb2.Start, inputs: AsyncIterable[Item], timeout: float | None
    ) -> AsyncIterator[AsyncIterator[Item]]:
        """The stage's outputs for `inputs`. Leaving the block cancels whatever remains."""

        async def blamed(outputs: duplex.Duplex) -> AsyncIterator[Item]:
            try:
                async for item in outputs:
                    yield item
            except grpc.RpcError as failure:
                error = error_from(failure)
                lost = " is unavailable" if isinstance(error, Unavailable) else ""
                raise type(error)(f"stage {self.plan.name!r}{lost}: {error}") from None

        opening = request_type(self._method)(start=start)
        async with duplex.call(self._start_call(timeout=timeout), opening, inputs) as outputs:
            yield blamed(outputs)

    async def close(self) -> None:
        await self._channel.close()
