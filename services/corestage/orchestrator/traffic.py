"""The requests that are open, whichever front door they came through."""

import asyncio
from collections.abc import AsyncIterable, Awaitable, Callable, Iterator
from contextlib import aclosing, contextmanager, suppress
from typing import Any

from corestage.config import LimitsConfig
from corestage.orchestrator.limits import Patience, bounded, past_limit
from corestage.tasks import first_of
from corestage_stages import Unavailable

_Send = Callable[..., Awaitable[None]]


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
        with self._counted():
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
    def _counted(self) -> Iterator[None]:
        if self.draining:
            raise Unavailable("the server is shutting down")
        if self.open >= self.limits.streams:
            raise past_limit(self.limits, "streams", retry_after=1)
        self.open += 1
        try:
            yield
        finally:
            self.open -= 1
            self._quiet.set()
