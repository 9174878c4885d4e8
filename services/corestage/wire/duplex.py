"""Items both ways over one gRPC stream, paced by credits."""

import asyncio
from collections import deque
from collections.abc import Collection
from contextlib import suppress
from typing import Any, NoReturn, Self

import grpc

from corestage.records.events import Event
from corestage.wire import codec
from corestage.wire.credits import CreditWindow
from corestage.wire.limits import Lease
from corestage_stages import InvalidRequest, Item


class Duplex:
    """One end of a stream. Iterate over it to receive. `write_forever` must run meanwhile."""

    def __init__(
        self,
        stream: Any,
        outgoing: Any,
        window: int,
        accepts: Collection[str],
        lease: Lease | None = None,
    ) -> None:
        """The peer `accepts` these newer fields. `lease` is charged for input that is held."""
        self._stream, self._outgoing, self._lease = stream, outgoing, lease
        self._accepts = accepts
        self._batches = codec.BATCH in accepts and hasattr(outgoing(), codec.BATCH)
        self.window = CreditWindow(window)
        self._credited = asyncio.Event()
        self._inbox: asyncio.Queue[Any] = asyncio.Queue()  # messages, an error, or None to end
        self._outbox: deque[Any] = deque()  # messages, or None to close a caller's side
        self._posted, self.flushed = asyncio.Event(), asyncio.Event()
        self.flushed.set()
        self._in_use = False
        self.last: Any = None
        """The message that carried the item most recently taken."""

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        while True:
            if self._in_use and (credits := self.window.used()):
                self.send_flow(credits=credits)
            self._in_use = False
            message = await self._inbox.get()
            self._inbox.task_done()
            if message is None or isinstance(message, Exception):
                self._inbox.put_nowait(message)
                raise message or StopAsyncIteration
            if self._lease:
                self._lease.add(-message.ByteSize())
            self._in_use, self.last = True, message
            if (item := codec.unpack(message)) is not None:  # or it is of a newer type
                return item

    async def accept(self, message: Any) -> None:
        """Take in a message from the peer."""
        if credits := message.flow.credits:
            self.grant(credits)
        if not codec.has_item(message):
            return
        size = self.window.size
        for part in (message, *getattr(message, codec.BATCH, ())):
            if size and self._inbox.qsize() >= size:
                raise InvalidRequest(f"more than {size} items were sent without credit")
            if self._lease:
                self._lease.add(part.ByteSize())
            self._inbox.put_nowait(part)
        if not size:
            await self._inbox.join()

    def grant(self, credits: float) -> None:
        self.window.grant(credits)
        self._credited.set()

    def finish(self, error: Exception | None = None) -> None:
        """End the iteration, after the items that have already come."""
        self._inbox.put_nowait(error)

    async def send(self, item: Item | Event, **fields: Any) -> None:
        """Waits until the peer has room. `fields` are as for `codec.pack`."""
        if not codec.is_readable(item, self._accepts):
            return
        for piece in codec.pieces(item):
            message = codec.pack(self._outgoing, piece, **fields)
            while not self.window.spend():
                self._credited.clear()
                await self._credited.wait()
            self.post(message)
            # A batch may gather while a write is under way. Other items are written first.
            if not self._batches or len(self._outbox) > self.window.size:
                await self.flushed.wait()

    def send_flow(self, **flow: Any) -> None:
        """Unsent flow messages become one, so that a peer that does not read is owed just that."""
        if self._outbox and (last := self._outbox[-1]) is not None and not codec.has_item(last):
            flow["credits"] = flow.get("credits", 0) + last.flow.credits
            last.MergeFrom(self._outgoing(flow=flow))
        else:
            self.post(self._outgoing(flow=flow))

    def post(self, message: Any) -> None:
        """Queue a message, or with None, the closing of a caller's side of the stream."""
        self._outbox.append(message)
        self.flushed.clear()
        self._posted.set()

    async def write_forever(self) -> NoReturn:
        """Writes have a task to themselves, as cancelling one would break the whole call."""
        closed = False
        while True:
            await self._posted.wait()
            while self._outbox:
                message = self._next_message()
                # A write fails only when the call is over, and reading tells why.
                with suppress(grpc.RpcError, grpc.aio.BaseError, asyncio.InvalidStateError):
                    if message is None:
                        closed = True
                        await self._stream.done_writing()
                    elif not closed:
                        await self._stream.write(message)
            self._posted.clear()
            self.flushed.set()

    def _next_message(self) -> Any:
        """With all the items that are ready behind it, if the peer reads batches."""
        message = self._outbox.popleft()
        if self._batches and self._outbox and codec.has_item(message):
            size = message.ByteSize()
            while self._outbox and codec.has_item(following := self._outbox[0]):
                size += following.ByteSize()
                if size > codec.MAX_PIECE_BYTES:
                    break
                message.batch.append(self._outbox.popleft())
        return message
