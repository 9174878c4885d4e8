"""Keep a call's input until it has given output, so that another replica can start it again."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator
from contextlib import asynccontextmanager

import numpy as np

from corestage.wire.limits import MAX_REPLAY_BYTES
from corestage.wire.tasks import in_background
from corestage_stages import Item


class Replay:
    """Each iteration starts from the first item, for as long as `whole` is true."""

    def __init__(self, inputs: AsyncIterable[Item]) -> None:
        self.whole = True
        self._source, self._bytes = aiter(inputs), 0
        self._kept: list[Item] = []
        self._wanted, self._arrived = asyncio.Event(), asyncio.Event()
        self._next: Item | Exception | None = None  # None is the end

    def forget(self) -> None:
        self.whole, self._kept = False, []

    async def read_on_demand(self) -> None:
        """In a task of its own, or an attempt that fails would cancel the stages before it."""
        ended = False
        while not ended:
            await self._wanted.wait()
            try:
                self._next = await anext(self._source, None)
            except Exception as error:
                self._next = error
            ended = self._next is None or isinstance(self._next, Exception)
            self._wanted.clear()
            self._arrived.set()

    async def __aiter__(self) -> AsyncIterator[Item]:
        for kept in self._kept:
            yield kept
        while True:
            if not self._arrived.is_set():
                self._wanted.set()
                await self._arrived.wait()
            if (item := self._next) is None:
                return
            if isinstance(item, Exception):
                raise item
            self._arrived.clear()
            self._keep(item)
            yield item

    def _keep(self, item: Item) -> None:
        self._bytes += sum(map(_size, vars(item).values()))
        if self.whole and self._bytes <= MAX_REPLAY_BYTES:
            self._kept.append(item)
        else:
            self.forget()


@asynccontextmanager
async def replayable(inputs: AsyncIterable[Item]) -> AsyncIterator[Replay]:
    replay = Replay(inputs)
    async with in_background(replay.read_on_demand()):
        yield replay


def _size(value: object) -> int:
    if isinstance(value, np.ndarray):
        return 100 + value.nbytes
    return 100 + (len(value) if isinstance(value, str | bytes) else 0)
