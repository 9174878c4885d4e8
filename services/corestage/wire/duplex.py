"""Items both ways over one gRPC stream, paced by credits (see `Flow` in stream.proto)."""

import asyncio
import math
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any, Self

import grpc

from corestage.records.events import Event
from corestage.wire import codec
from corestage.wire.tasks import stop
from corestage_stages import DeadlineExceeded, InvalidRequest, Item, Unavailable

WINDOW = 4  # items that our own callers let each side send ahead
_MAX_WINDOW = 64
_CLOSING_SECONDS = 1.0


class Duplex:
    """One end of a stream. Iterate over it to receive; each item taken earns the peer a credit."""

    def __init__(self, stream: Any, outgoing: Any, window: int) -> None:
        self._stream, self._outgoing, self._window = stream, outgoing, window
        self._credits = window or math.inf
        self._credited = asyncio.Event()
        self._taken = 0  # items whose credits are not yet returned
        self._received: asyncio.Queue[Any] = asyncio.Queue()  # messages, an error, or None to end
        self._writing = asyncio.Lock()
        self._writes: set[asyncio.Task[None]] = set()
        stream.add_done_callback(self._drop_writes)
        self._closed = False
        self.last: Any = None
        """The message that carried the item most recently taken."""

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        # Credits go back now, once the earlier items have been used, so they delay none of them.
        if self._window and 2 * self._taken >= self._window:
            credits, self._taken = self._taken, 0
            await self.write(self._outgoing(flow={"credits": credits}))
        message = await self._received.get()
        self._received.task_done()
        if message is None or isinstance(message, Exception):
            self._received.put_nowait(message)
            raise message or StopAsyncIteration
        self._taken += 1
        self.last = message
        return codec.unpack(message)

    async def send(self, item: Item | Event, **fields: Any) -> None:
        """Waits until the peer has room. `fields` are as for `codec.pack`."""
        for piece in codec.pieces(item):
            message = codec.pack(self._outgoing, piece, **fields)
            while self._credits < 1:
                self._credited.clear()
                await self._credited.wait()
            self._credits -= 1
            await self.write(message)

    async def send_end(self) -> None:
        await self.write(self._outgoing(flow={"end": True}))

    async def write(self, message: Any) -> None:
        """Send a message, or with None, close a caller's side of the stream."""

        async def write() -> None:
            # A write fails only when the call is over, and reading tells why.
            with suppress(grpc.RpcError, grpc.aio.BaseError, asyncio.InvalidStateError):
                async with self._writing:
                    if not self._closed:
                        self._closed = message is None
                        await (
                            self._stream.done_writing()
                            if self._closed
                            else self._stream.write(message)
                        )

        # Cancelling a write would break the whole call, and with it the status still to come.
        self._writes.add(writing := asyncio.create_task(write()))
        writing.add_done_callback(self._writes.discard)
        await asyncio.wait([writing])

    def _drop_writes(self, _: object) -> None:
        """One that is under way when the call ends may never return."""
        for writing in self._writes:
            writing.cancel()

    async def accept(self, message: Any) -> None:
        """Take in a message from the peer."""
        self.credit(message.flow.credits)
        if message.WhichOneof("item"):
            if self._window and self._received.qsize() >= self._window:
                raise InvalidRequest(f"more than {self._window} items were sent without credit")
            self._received.put_nowait(message)
            if not self._window:
                await self._received.join()

    def credit(self, credits: float) -> None:
        self._credits += credits
        self._credited.set()

    def finish(self, error: Exception | None = None) -> None:
        """End the iteration, after the items that have already come."""
        self._received.put_nowait(error)


@asynccontextmanager
async def call(
    stream: Any, opening: Any, inputs: AsyncIterable[Item | Event]
) -> AsyncIterator[Duplex]:
    """The caller's end: feed `inputs` to `stream`, and cancel it on leaving the block.

    Iterating raises `grpc.RpcError` for a failed call, or whatever `inputs` raised.
    """
    duplex = Duplex(stream, type(opening), opening.start.window)

    async def feed() -> None:
        await duplex.write(opening)
        async for item in inputs:
            await duplex.send(item)
        await duplex.send_end()

    async def listen() -> None:
        async for message in stream:
            await duplex.accept(message)
            if message.flow.end:
                await duplex.write(None)
        duplex.finish()

    async def reporting(work: Callable[[], Awaitable[None]]) -> None:
        try:
            await work()
        except Exception as error:
            duplex.finish(error)
            stream.cancel()
        except asyncio.CancelledError:  # which is also how grpc.aio reports a closed channel
            duplex.finish(Unavailable("the call was cut off"))
            raise

    tasks = [asyncio.create_task(reporting(work)) for work in (feed, listen)]
    try:
        yield duplex
    finally:
        stream.cancel()
        await stop(*tasks)


async def answer(
    context: grpc.aio.ServicerContext[Any, Any],
    response_type: Any,
    handle: Callable[[Any, Duplex, Any], Awaitable[None]],
    idle_seconds: float,
) -> None:
    """The server's end: run `handle` on the first message, the stream and the context."""
    try:
        first = await asyncio.wait_for(context.read(), idle_seconds)
    except TimeoutError:
        raise DeadlineExceeded(f"no message came for idle_seconds = {idle_seconds:g}") from None
    if first is grpc.aio.EOF:
        raise InvalidRequest("the stream ended before its first message")
    if (window := first.start.window) > _MAX_WINDOW:
        raise InvalidRequest(f"window may be {_MAX_WINDOW} at most, not {window}")
    duplex = Duplex(context, response_type, window)
    listening = asyncio.create_task(_listen_to_caller(context, first, duplex))
    handling = asyncio.ensure_future(handle(first, duplex, context))
    try:
        await asyncio.wait([listening, handling], return_when=asyncio.FIRST_COMPLETED)
        if listening.done():
            listening.result()
        await asyncio.wait([handling])
        if window:
            # grpc.aio loses the status if it arrives during a write, so have writes stop first.
            await duplex.send_end()
            await asyncio.wait([listening], timeout=_CLOSING_SECONDS)
        handling.result()
    finally:
        await stop(listening, handling)


async def _listen_to_caller(
    context: grpc.aio.ServicerContext[Any, Any], message: Any, duplex: Duplex
) -> None:
    ended = False
    while message is not grpc.aio.EOF:
        if ended and message.WhichOneof("item"):
            raise InvalidRequest("an item was sent after the end of the input")
        await duplex.accept(message)
        if message.flow.end and not ended:
            ended = True
            duplex.finish()
        message = await context.read()
        if message is not grpc.aio.EOF and message.HasField("start"):
            raise InvalidRequest("only the first message may have a start")
    if not ended:
        duplex.finish()
    duplex.credit(math.inf)  # a caller that has closed its side can grant no more
