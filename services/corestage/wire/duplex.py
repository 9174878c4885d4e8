"""Items both ways over one stream, paced by credits."""

import asyncio
from collections import deque
from collections.abc import Collection
from typing import Any, Self

from corestage.records.events import Event
from corestage.wire import codec
from corestage.wire.credits import CreditWindow
from corestage.wire.limits import Lease
from corestage.wire.transport import Transport
from corestage_stages import InvalidRequest, Item


class Duplex:
    """One end of a stream. Iterate over it to receive; each item taken earns the peer a credit."""

    def __init__(
        self,
        transport: Transport,
        outgoing: Any,
        window: int,
        accepts: Collection[str],
        lease: Lease | None = None,
    ) -> None:
        """The peer `accepts` these newer fields. `lease` is charged for input that is held."""
        self.transport, self._outgoing, self._lease = transport, outgoing, lease
        self._accepts = frozenset(accepts)
        self._batches = codec.BATCH in accepts and hasattr(outgoing(), codec.BATCH)
        self.window = CreditWindow(window)
        self._credited, self._arrived, self._emptied = (asyncio.Event() for _ in range(3))
        self._inbox: deque[tuple[Any, int]] = deque()  # with the bytes that each was charged
        self._ending: Exception | None = None
        self._in_use = False
        self.last: Any = None
        """The message that carried the item most recently taken."""

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        while True:
            # Credits go back now, once the earlier items have been used, so they delay none.
            if self._in_use and (credits := self.window.used()):
                self.send_flow(credits=credits)
            self._in_use = False
            while not self._inbox:
                if self._ending:
                    raise self._ending
                self._arrived.clear()
                await self._arrived.wait()
            (self.last, charged), self._in_use = self._inbox.popleft(), True
            if self._lease and charged:
                self._lease.add(-charged)
            if not self.window.size:
                self._emptied.set()
            if (item := codec.unpack(self.last)) is not None:  # or it is of a newer type
                return item

    async def accept(self, message: Any) -> None:
        """Take in a message from the peer. Without credits, this waits until it has been taken."""
        if credits := message.flow.credits:
            self.grant(credits)
        if not codec.has_item(message):
            return
        size = self.window.size
        for part in (message, *getattr(message, codec.BATCH, ())):
            if size and len(self._inbox) >= size:
                raise InvalidRequest(f"more than {size} items were sent without credit")
            charged = 0
            if self._lease and self._inbox:  # only what has to queue, as measuring takes a copy
                self._lease.add(charged := part.ByteSize())
            self._inbox.append((part, charged))
        self._arrived.set()
        if not size:
            self._emptied.clear()
            await self._emptied.wait()

    def grant(self, credits: float) -> None:
        self.window.grant(credits)
        self._credited.set()

    def finish(self, error: Exception | None = None) -> None:
        """End the iteration, after the items that have already come. The first ending counts."""
        self._ending = self._ending or error or StopAsyncIteration()
        self._arrived.set()

    async def send(self, *items: Item | Event, **fields: Any) -> None:
        """Waits until the peer has room. `fields` are as for `codec.pack`.

        If the peer reads batches, as many items as have credit travel as one message.
        """
        unsent, size = None, 0
        for item in items:
            if not codec.is_readable(item, self._accepts):
                continue
            for piece in codec.pieces(item):
                message = codec.pack(self._outgoing, piece, **fields)
                if unsent is not None and self._batches:
                    size = (size or unsent.ByteSize()) + message.ByteSize()
                    if size <= codec.MAX_PIECE_BYTES and self.window.spend():
                        unsent.batch.append(message)
                        continue
                await self._write(unsent)
                while not self.window.spend():
                    self._credited.clear()
                    await self._credited.wait()
                unsent, size = message, 0
        await self._write(unsent)

    def send_flow(self, **flow: Any) -> None:
        self.transport.post(self._outgoing(flow=flow))

    async def _write(self, message: Any) -> None:
        if message is not None:
            self.transport.post(message)
            await self.transport.flushed.wait()
