"""Let a request in when its stages have room for it; until then it waits in a bounded queue."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass, field

from corestage.server.stage import StageHandle
from corestage.wire.limits import Limits
from corestage.wire.tasks import happens_within
from corestage_stages import Audio, Frames, Overloaded, Priority

_USABLE = 0.8  # of the stages' time. The rest absorbs bursts, and is left to other work
_MEASURING_SECONDS = 2.0  # for which a stream has a stage of unknown load to itself


@dataclass(eq=False)
class _Ticket:
    stages: Sequence[StageHandle]
    priority: Priority
    admitted: asyncio.Event = field(default_factory=asyncio.Event)
    measuring: bool = True
    """It has only just begun, and may be about to show what a stream costs."""

    @property
    def real_time(self) -> bool:
        """Someone is speaking or listening, so it is useless if it falls behind."""
        heard = Audio in self.stages[-1].plan.type.gives and self.priority is Priority.NORMAL
        return heard or self.priority is Priority.LIVE


def _carries_sound(stage: StageHandle) -> bool:
    return any(item in (Audio, Frames) for item in (*stage.plan.type.takes, *stage.plan.type.gives))


def _load_beside(stage: StageHandle, streams: Sequence[_Ticket]) -> float:
    """The share of the time of the stage's cores that the streams are known to take."""
    used = (other for stream in streams for other in stream.stages if _carries_sound(other))
    return sum(other.load / other.replicas for other in used if stage.shares_cores_with(other))


class Admission:
    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self._running: list[_Ticket] = []
        self._waiting: list[_Ticket] = []
        self._typical_seconds = 1.0  # for which a request holds its place

    def queued(self, stage: StageHandle) -> int:
        return sum(stage in ticket.stages for ticket in self._waiting)

    @asynccontextmanager
    async def admitted(
        self, stages: Sequence[StageHandle], priority: Priority, detached: bool = False
    ) -> AsyncIterator[None]:
        """Holds a place in the stages, and has them loaded. A `detached` request waits any time."""
        with ExitStack() as cleanup:
            self._waiting.append(ticket := _Ticket(stages, priority))
            cleanup.callback(self._leave, ticket)
            self.review()
            if not ticket.admitted.is_set():
                await self._wait(ticket, None if detached else self.limits.queue_seconds)
            began = time.monotonic()
            for stage in stages:
                cleanup.enter_context(stage.wanted())
            for stage in stages:
                await stage.until_ready()
            timer = asyncio.get_running_loop().call_later(_MEASURING_SECONDS, self._settle, ticket)
            cleanup.callback(timer.cancel)
            yield
            self._typical_seconds += 0.1 * (time.monotonic() - began - self._typical_seconds)

    def review(self) -> None:
        """Admit whoever now fits, by priority and then in order of arrival."""
        if not self._waiting:
            return
        for ticket in sorted(self._waiting, key=lambda ticket: -ticket.priority):
            if not self._full(ticket):
                self._waiting.remove(ticket)
                self._running.append(ticket)
                ticket.admitted.set()

    def _settle(self, ticket: _Ticket) -> None:
        ticket.measuring = False
        self.review()

    def _leave(self, ticket: _Ticket) -> None:
        (self._running if ticket.admitted.is_set() else self._waiting).remove(ticket)
        self.review()

    async def _wait(self, ticket: _Ticket, seconds: float | None) -> None:
        full = self._full(ticket) or ticket.stages[0]
        ahead = sum(full in t.stages and t.priority >= ticket.priority for t in self._waiting) - 1
        if ahead >= self.limits.queue:
            raise self._refusal(full, f"its queue of {self.limits.queue} is full")
        if not await happens_within(ticket.admitted, seconds):
            raise self._refusal(full, f"it had no room for {seconds:g} s")

    def _full(self, ticket: _Ticket) -> StageHandle | None:
        """The first of its stages that has no room for it."""
        for stage in ticket.stages:
            rivals = sum(stage in t.stages and t.priority >= ticket.priority for t in self._running)
            if rivals >= stage.plan.config.max_requests * stage.replicas:
                return stage
            if ticket.real_time and _carries_sound(stage) and not self._keeps_up(stage, ticket):
                return stage
        return None

    def _keeps_up(self, stage: StageHandle, ticket: _Ticket) -> bool:
        """Whether the stage has time for one more real-time stream."""
        streams = [running for running in self._running if running.real_time]
        if not stage.load:
            trials = sum(stream.measuring and stage in stream.stages for stream in streams)
            if trials >= stage.replicas:
                return False
        taken = _load_beside(stage, streams)
        # Even a slow model serves one stream.
        return not taken or taken + _load_beside(stage, [ticket]) <= _USABLE

    def _refusal(self, stage: StageHandle, cause: str) -> Overloaded:
        running = max(1, sum(stage in ticket.stages for ticket in self._running))
        wait = min(300, math.ceil(self._typical_seconds * self.queued(stage) / running) or 1)
        return Overloaded(f"stage {stage.name!r} is busy: {cause}; try again in {wait} s", wait)
