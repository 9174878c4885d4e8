"""The requests that are open, whichever front door they came through."""

import asyncio
from collections.abc import AsyncIterable, Awaitable, Callable, Iterator
from contextlib import aclosing, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from corestage.deployment.config import LimitsConfig
from corestage.orchestrator.limits import Patience, bounded, past_limit
from corestage.wire.tasks import first_of
from corestage_stages import Unavailable

_Send = Callable[..., Awaitable[None]]


@dataclass
class _Visit:
    """One request, which may be an upload and several chains."""

    parts: int = 0


_current: ContextVar[_Visit | None] = ContextVar("visit", default=None)


class Traffic:
    def __init__(self, limits: LimitsConfig) -> None:
        self.limits, self.open, self.draining = limits, 0, False
        self._quiet = asyncio.Event()

    async def serve(
        self,
        work: Callable[[AsyncIterable[Any], _Send], Awaitable[None]],
        inputs: AsyncIterable[Any],
        send: _Send,
    ) -> None:
        """Run `work` on a client's inputs and outputs, within the limits."""
        patience = Patience(self.limits)
        with self._counted(_current.get() or _Visit()):
            async with (
                aclosing(patience.read(inputs)) as awaited,
                aclosing(bounded(awaited, self.limits)) as items,
            ):
                working = work(items, lambda *output: patience.wait_for(send(*output)))
                await first_of(working, patience.run_out())

    async def drain(self, seconds: float) -> None:
        """Wait for the open requests to end. Set `draining` first, to refuse new ones."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self.open:
                    self._quiet.clear()
                    await self._quiet.wait()

    @contextmanager
    def visit(self) -> Iterator[None]:
        """The block, and whatever is served from it, count as one request."""
        before = _current.set(visit := _Visit())
        try:
            with self._counted(visit):
                yield
        finally:
            _current.reset(before)

    @contextmanager
    def _counted(self, visit: _Visit) -> Iterator[None]:
        if not visit.parts:
            if self.draining:
                raise Unavailable("the server is shutting down")
            if self.open >= self.limits.streams:
                raise past_limit(self.limits, "streams", retry_after=1)
            self.open += 1
        visit.parts += 1
        try:
            yield
        finally:
            visit.parts -= 1
            self.open -= not visit.parts
            self._quiet.set()
