"""Let a request in when its stages have room for it; until then it waits in a bounded queue."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

from corestage.deployment.config import LimitsConfig
from corestage.server.link import Link
from corestage_stages import Audio, Frames, Overloaded, Priority

_USABLE = 0.8  # of the stages' time. The rest absorbs bursts, and is left to other work


@dataclass(eq=False)
class _Ticket:
    links: Sequence[Link]
    priority: Priority
    admitted: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def real_time(self) -> bool:
        """Someone is speaking or listening, so it is useless if it falls behind."""
        heard = Audio in self.links[-1].plan.type.gives and self.priority is Priority.NORMAL
        return heard or self.priority is Priority.LIVE


def _share(link: Link) -> float:
    """Of the stage's time, for one stream. Until that is measured, a stream goes alone."""
    stage = link.plan.type
    if not {Audio, Frames} & {*stage.takes, *stage.gives}:
        return 0.0
    return (link.load or _USABLE) / link.replicas


class Admission:
    def __init__(self, limits: LimitsConfig) -> None:
        self._limits = limits
        self._running: list[_Ticket] = []
        self._waiting: list[_Ticket] = []
        self._typical_seconds = 1.0  # for which a request holds its place

    def queued(self, link: Link) -> int:
        return sum(link in ticket.links for ticket in self._waiting)

    @asynccontextmanager
    async def admitted(
        self, links: Sequence[Link], priority: Priority, patient: bool = False
    ) -> AsyncIterator[None]:
        self._waiting.append(ticket := _Ticket(links, priority))
        try:
            self.review()
            if not ticket.admitted.is_set():
                await self._wait(ticket, None if patient else self._limits.queue_seconds)
            began = time.monotonic()
            yield
            self._typical_seconds += 0.1 * (time.monotonic() - began - self._typical_seconds)
        finally:
            (self._running if ticket.admitted.is_set() else self._waiting).remove(ticket)
            self.review()

    def review(self) -> None:
        """Admit whoever now fits, by priority and then in order of arrival."""
        for ticket in sorted(self._waiting, key=lambda ticket: -ticket.priority):
            if not self._full(ticket):
                self._waiting.remove(ticket)
                self._running.append(ticket)
                ticket.admitted.set()

    async def _wait(self, ticket: _Ticket, seconds: float | None) -> None:
        full = self._full(ticket) or ticket.links[0]
        ahead = sum(full in t.links and t.priority >= ticket.priority for t in self._waiting) - 1
        if ahead >= self._limits.queue:
            raise self._refusal(full, f"its queue of {self._limits.queue} is full")
        with suppress(TimeoutError):
            await asyncio.wait_for(ticket.admitted.wait(), seconds)
        if not ticket.admitted.is_set():
            raise self._refusal(full, f"it had no room for {seconds:g} s")

    def _full(self, ticket: _Ticket) -> Link | None:
        """The first of its stages that has no room for it."""
        streams = [link for t in self._running if t.real_time for link in t.links]
        for link in ticket.links:
            rivals = sum(link in t.links and t.priority >= ticket.priority for t in self._running)
            if rivals >= link.plan.config.max_requests * link.replicas:
                return link
            if ticket.real_time and _share(link):
                taken, asked = (
                    sum(_share(other) for other in links if link.shares_cores_with(other))
                    for links in (streams, ticket.links)
                )
                if taken and taken + asked > _USABLE:  # even a slow model serves one stream
                    return link
        return None

    def _refusal(self, link: Link, cause: str) -> Overloaded:
        running = max(1, sum(link in ticket.links for ticket in self._running))
        wait = min(300, math.ceil(self._typical_seconds * self.queued(link) / running) or 1)
        return Overloaded(f"stage {link.plan.name!r} is busy: {cause}; try again in {wait} s", wait)
