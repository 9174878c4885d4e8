"""The requests that are open, whichever gateway they came through."""

import asyncio
from collections.abc import AsyncIterable, Awaitable, Callable, Iterator
from contextlib import aclosing, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NoReturn

from corestage.wire.limits import BufferPool, IdleTimer, Limits, bounded
from corestage.wire.tasks import happens_within, in_background
from corestage_stages import Unavailable

_Send = Callable[..., Awaitable[None]]


@dataclass(eq=False)
class _Request:
    """It may be an upload and several chains, and is open until all those parts have ended."""

    parts: int = 0


_current: ContextVar[_Request | None] = ContextVar("request", default=None)


class Traffic:
    def __init__(self, limits: Limits) -> None:
        self.limits, self.buffers = limits, BufferPool(limits)
        self.open, self.draining = 0, False
        self._quiet, self._stopping = asyncio.Event(), asyncio.Event()

    async def serve(
        self,
        work: Callable[[AsyncIterable[Any], _Send], Awaitable[None]],
        inputs: AsyncIterable[Any],
        send: _Send,
    ) -> None:
        """Run `work` on a client's inputs and outputs, within the limits."""
        idle = IdleTimer(self.limits)
        with self._counted(_current.get() or _Request()):
            async with (
                aclosing(idle.read(inputs)) as awaited,
                aclosing(bounded(awaited, self.limits)) as items,
                in_background(idle.expire(), self._until_stopped()),
            ):
                await work(items, lambda *output: idle.waiting(send(*output)))

    async def drain(self, seconds: float) -> None:
        """Wait for the open requests to end. Set `draining` first, to refuse new ones."""
        if self.open:
            await happens_within(self._quiet, seconds)

    async def stop(self, seconds: float) -> None:
        """Fail the open requests, and give their gateways so long to tell the clients why."""
        self._stopping.set()
        await self.drain(seconds)

    async def _until_stopped(self) -> NoReturn:
        await self._stopping.wait()
        raise Unavailable("the server stopped before it was done")

    @contextmanager
    def request(self) -> Iterator[None]:
        """The block, and whatever is served from it, count as one request."""
        request = _Request()
        token = _current.set(request)
        try:
            with self._counted(request):
                yield
        finally:
            _current.reset(token)

    @contextmanager
    def _counted(self, request: _Request) -> Iterator[None]:
        if request.parts == 0:
            self._open_one()
        request.parts += 1
        try:
            yield
        finally:
            request.parts -= 1
            if request.parts == 0:
                self._close_one()

    def _open_one(self) -> None:
        if self.draining:
            raise Unavailable("the server is shutting down")
        if self.open >= self.limits.streams:
            raise self.limits.exceeded("streams", retry_after=1)
        self.open += 1
        self._quiet.clear()

    def _close_one(self) -> None:
        self.open -= 1
        if self.open == 0:
            self._quiet.set()
