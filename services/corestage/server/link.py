"""The orchestrator's connection to one stage."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Iterator
from contextlib import aclosing, contextmanager
from typing import Literal, TypeAlias

import grpc

from corestage.deployment.blueprint import StagePlan
from corestage.monitoring.metrics import Metrics
from corestage.orchestrator.replay import Replay
from corestage.server.placement import Placement
from corestage.v1 import stage_pb2, stream_pb2
from corestage.wire import codec, duplex
from corestage.wire.channel import Channel
from corestage.wire.methods import DESCRIBE_STAGE, STAGE_CALLS, request_type
from corestage.wire.status import error_from
from corestage_runtime.machine.topology import machine_id
from corestage_stages import CorestageError, Item, Unauthenticated, Unavailable

State: TypeAlias = Literal["starting", "ready", "restarting", "unloaded", "loading", "unreachable"]

_ATTEMPTS = 3  # few, since the request itself may be what kills a replica
_BETWEEN_ATTEMPTS = 0.1  # seconds


class Link:
    def __init__(
        self, plan: StagePlan, address: str, placement: Placement | None, metrics: Metrics
    ) -> None:
        """A stage without a placement runs elsewhere."""
        self.plan, self.address, self.placement, self.info = plan, address, placement, plan.info
        self.state: State = "unloaded" if plan.config.lazy else "starting"
        self.trouble = ""
        """Why it is out of service."""
        self.users, self.last_used = 0, time.monotonic()
        self.load = 0.0
        """The share of a replica's time that a real-time stream takes, as it last reported."""
        self.replicas, self.losses = 1, 0
        self.machine, self.cpus = machine_id(), placement.cpus if placement else ()
        self._metrics, self._changed = metrics, asyncio.Event()
        self._channel = _channel(plan, address)
        self._method = STAGE_CALLS[plan.type.kind]

    @property
    def serving(self) -> bool:
        """A request that came now would be served, though it might wait for the stage to load."""
        return self.state in ("ready", "unloaded", "loading")

    def shares_cores_with(self, other: "Link") -> bool:
        near = self.machine == other.machine
        return other is self or (near and not set(self.cpus).isdisjoint(other.cpus))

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

    async def survey(self, timeout: float) -> str:
        """Ask who answers, and become ready if any does. Otherwise, give the trouble."""
        describe, asking = self._channel.caller(DESCRIBE_STAGE), stage_pb2.DescribeStageRequest()
        # Calls go to the replicas in turn, so more calls than replicas meet any new one.
        count, patient = 1 if self.placement else 2 * self.replicas + 1, self.state != "ready"
        calls = [describe(asking, timeout=timeout, wait_for_ready=patient) for _ in range(count)]
        replies = await asyncio.gather(*calls, return_exceptions=True)
        answers = {r.replica: r for r in replies if not isinstance(r, BaseException)}
        if not answers:
            if not (self.placement or self.users):  # gRPC waits ever longer to look a name up again
                stale, self._channel = self._channel, _channel(self.plan, self.address)
                await stale.close()
            refused = isinstance(first := replies[0], grpc.RpcError) and error_from(first)
            wrong_key = isinstance(refused, Unauthenticated)
            return str(refused) if wrong_key else "no answer to health checks"
        reply, *others = answers.values()
        self.info, self.replicas = codec.unpack_info(reply.stage), len(answers)
        if not self.placement:
            self.machine, self.cpus = reply.machine, () if others else tuple(reply.cpus)
        if self.state != "ready" and patient:
            self.last_used = time.monotonic()
            self.become("ready")
        return ""

    async def call(
        self,
        start: stream_pb2.Start,
        inputs: AsyncIterable[Item],
        deadline: float | None,
        measured: Callable[[], None],
    ) -> AsyncGenerator[Item, None]:
        """The stage's outputs for `inputs`. `measured` is called when its load is first known.

        When a replica is lost before it has given anything, the next one starts again.
        """
        name, opening = self.plan.name, request_type(self._method)(start=start)
        with self._metrics.call(name) as noted:
            items = noted.reading(inputs)
            async with aclosing(Replay(items)) as replay:
                for spare in reversed(range(1 if self.placement else _ATTEMPTS)):
                    timeout = None if deadline is None else deadline - time.monotonic()
                    stream = self._channel.caller(self._method)(timeout=timeout)
                    fed = items if self.placement else replay
                    try:
                        async with duplex.call(stream, opening, fed) as outputs:
                            async for item in outputs:
                                replay.forget()
                                noted.gave(item, outputs.last.flow.busy_seconds)
                                before, self.load = self.load, outputs.last.flow.load or self.load
                                if self.load and not before:
                                    measured()
                                yield item
                        return
                    except grpc.RpcError as failure:
                        error = self._blame(failure)
                        if not (spare and replay.whole and isinstance(error, Unavailable)):
                            raise error from None
                    await asyncio.sleep(_BETWEEN_ATTEMPTS)

    def _blame(self, failure: grpc.RpcError) -> CorestageError:
        self._metrics.failed(self.plan.name, failure.code().name)
        if lost := isinstance(error := error_from(failure), Unavailable):
            self.losses += 1
            self._notify()
        error.args = (f"stage {self.plan.name!r}{' is unavailable' * lost}: {error}",)
        return error

    async def close(self) -> None:
        await self._channel.close()

    def _notify(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()


def _channel(plan: StagePlan, address: str) -> Channel:
    if not (security := plan.server.security_at(address)):
        return Channel(grpc.aio, address)
    return Channel(
        grpc.aio,
        address,
        key=next(iter(security.keys), ""),
        tls=bool(security.tls_certificate),
        authority=security.tls_authority,
        balanced=True,
    )
