"""The orchestrator's connection to one stage."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal, TypeAlias

import grpc
from grpc_health.v1 import health_pb2

from corestage.blueprint import StagePlan
from corestage.placement.planner import Placement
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

State: TypeAlias = Literal["starting", "ready", "restarting", "unloaded", "loading", "unreachable"]

_CHECK: Any = health_pb2.DESCRIPTOR.services_by_name["Health"].methods_by_name["Check"]


class Link:
    def __init__(self, plan: StagePlan, address: str, placement: Placement | None) -> None:
        """A stage without a placement runs elsewhere."""
        self.plan, self.address, self.placement, self.info = plan, address, placement, plan.info
        self.state: State = "unloaded" if plan.config.lazy else "starting"
        self.trouble = ""
        """Why it is out of service."""
        self.users, self.last_used = 0, time.monotonic()
        self.load = 0.0
        """The share of a replica's time that a real-time stream takes, as it last reported."""
        self.replicas = 1
        self._changed = asyncio.Event()
        self._channel = grpc.aio.insecure_channel(address, CHANNEL_OPTIONS)
        self._method = STAGE_CALLS[plan.type.kind]
        self._start_call = caller(self._channel, self._method)

    @property
    def serving(self) -> bool:
        """A request that came now would be served, though it might wait for the stage to load."""
        return self.state in ("ready", "unloaded", "loading")

    @property
    def cpus(self) -> tuple[int, ...]:
        return self.placement.cpus if self.placement else self.plan.config.cpus

    def shares_cores_with(self, other: "Link") -> bool:
        return other is self or not set(self.cpus).isdisjoint(other.cpus)

    def become(self, state: State, trouble: str = "") -> None:
        self.state, self.trouble = state, trouble
        self._notify()

    async def until(self, condition: Callable[[], object]) -> None:
        """Wait for a condition on the state or the users."""
        while not condition():
            await self._changed.wait()

    @contextmanager
    def wanted(self) -> Iterator[None]:
        """Has the stage loaded, and keeps it so."""
        self.users += 1
        self._notify()
        try:
            yield
        finally:
            self.users, self.last_used = self.users - 1, time.monotonic()
            self._notify()

    async def until_ready(self) -> None:
        await self.until(lambda: self.state not in ("unloaded", "loading"))
        if self.state != "ready":
            cause = f" ({self.trouble})" if self.trouble else ""
            raise Unavailable(f"stage {self.plan.name!r} is {self.state}{cause}; try again shortly")

    async def connect(self, timeout: float) -> bool:
        """Become ready, if the stage answers in time."""
        describe = caller(self._channel, DESCRIBE_STAGE)
        try:
            reply = await describe(
                stage_pb2.DescribeStageRequest(), timeout=timeout, wait_for_ready=True
            )
        except grpc.RpcError:
            return False
        self.info, self.last_used = codec.unpack_info(reply.stage), time.monotonic()
        self.become("ready")
        return True

    async def healthy(self, timeout: float) -> bool:
        check = caller(self._channel, _CHECK)
        try:
            reply = await check(health_pb2.HealthCheckRequest(), timeout=timeout)
        except grpc.RpcError:
            return False
        return bool(reply.status == health_pb2.HealthCheckResponse.SERVING)

    async def call(
        self,
        start: stream_pb2.Start,
        inputs: AsyncIterable[Item],
        timeout: float | None,
        measured: Callable[[], None],
    ) -> AsyncGenerator[Item, None]:
        """The stage's outputs for `inputs`. `measured` is called when its load is first known."""
        opening = request_type(self._method)(start=start)
        try:
            async with duplex.call(self._start_call(timeout=timeout), opening, inputs) as outputs:
                async for item in outputs:
                    before, self.load = self.load, outputs.last.flow.load or self.load
                    if self.load and not before:
                        measured()
                    yield item
        except grpc.RpcError as failure:
            error = error_from(failure)
            lost = " is unavailable" if isinstance(error, Unavailable) else ""
            raise type(error)(f"stage {self.plan.name!r}{lost}: {error}") from None

    async def close(self) -> None:
        await self._channel.close()

    def _notify(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()
