"""Keep a call's input until it has given output, so that another replica can start it again."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator

import numpy as np

from corestage.wire.tasks import stop
from corestage_stages import Item

_MOST_BYTES = 64 << 20  # 17 minutes of audio in which no word was heard


class Replay:
    """Each iteration starts from the first item, for as long as `whole` is true."""

    def __init__(self, inputs: AsyncIterable[Item]) -> None:
        self.whole = True
        self._source, self._bytes = aiter(inputs), 0
        self._kept: list[Item] = []
        self._reading: asyncio.Future[Item | None] | None = None

    def forget(self) -> None:
        self.whole, self._kept = False, []

    async def aclose(self) -> None:
        await stop(*filter(None, [self._reading]))

    async def __aiter__(self) -> AsyncIterator[Item]:
        for kept in self._kept:
            yield kept
        while True:
            # In a task of its own, or an attempt that fails would cancel the stages before it.
            self._reading = self._reading or asyncio.ensure_future(anext(self._source, None))
            await asyncio.wait([self._reading])
            if (item := self._reading.result()) is None:
                return
            self._reading = None
            self._keep(item)
            yield item

    def _keep(self, item: Item) -> None:
        self._bytes += sum(map(_size, vars(item).values()))
        if self.whole and self._bytes <= _MOST_BYTES:
            self._kept.append(item)
        else:
            self.forget()


def _size(value: object) -> int:
    if isinstance(value, np.ndarray):
        return 100 + value.nbytes
    return 100 + (len(value) if isinstance(value, str | bytes) else 0)
