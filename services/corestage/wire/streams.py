"""The life of a call that streams both ways, at the caller's end and at the server's."""

import asyncio
import math
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

import grpc

from corestage.records.events import Event
from corestage.v1 import stream_pb2
from corestage.wire import codec
from corestage.wire.credits import WINDOW
from corestage.wire.duplex import Duplex
from corestage.wire.limits import MAX_WINDOW, SMALL_BYTES, BufferPool, Limits
from corestage.wire.tasks import happens_within, in_background, task_group
from corestage.wire.transport import Transport
from corestage_stages import InvalidRequest, Item, Unavailable

_CLOSING_SECONDS = 1.0
_UPLOAD_BYTES = WINDOW * codec.MAX_PIECE_BYTES + SMALL_BYTES  # what our own clients send ahead


@asynccontextmanager
async def call(
    transport: Transport,
    opening: Any,
    inputs: AsyncIterable[Item | Event],
    on_flow: Callable[[stream_pb2.Flow], None] | None = None,
) -> AsyncIterator[Duplex]:
    """The caller's end: feed `inputs` to the stream, and cancel it on leaving the block.

    Iterating raises `grpc.RpcError` for a failed call, or whatever `inputs` raised.
    """
    duplex = Duplex(transport, type(opening), opening.start.window, codec.newer_items())
    transport.post(opening)

    async def feed() -> None:
        async for item in inputs:
            await duplex.send(item)
        duplex.send_flow(end=True)

    async def listen() -> None:
        while (message := await transport.read()) is not grpc.aio.EOF:
            await duplex.accept(message)
            if on_flow:
                on_flow(message.flow)
            if message.flow.end:
                transport.post(None)
        duplex.finish()

    async def reporting(work: Callable[[], Awaitable[None]]) -> None:
        """An error goes to the reader, behind the items that came before it."""
        try:
            await work()
        except Exception as error:
            duplex.finish(error)
            transport.cancel()
        except asyncio.CancelledError:  # which is also how grpc.aio reports a closed channel
            duplex.finish(Unavailable("the call was cut off"))
            raise

    async with in_background(transport.run(), reporting(feed), reporting(listen)):
        try:
            yield duplex
        finally:
            transport.cancel()


async def answer(
    transport: Transport,
    response_type: Any,
    handle: Callable[[Any, Duplex], Awaitable[None]],
    buffers: BufferPool,
) -> None:
    """The server's end: run `handle` on the first message and the stream."""
    limits = buffers.limits
    try:
        async with asyncio.timeout(limits.idle_seconds):
            first = await transport.read()
    except TimeoutError:
        raise limits.idle_error() from None
    if first is grpc.aio.EOF:
        raise InvalidRequest("the stream ended before its first message")
    if (window := first.start.window) > MAX_WINDOW:
        raise InvalidRequest(f"window may be {MAX_WINDOW} at most, not {window}")

    with buffers.lease(free=_UPLOAD_BYTES) as lease:
        duplex = Duplex(transport, response_type, window, first.start.accepts, lease)
        async with in_background(transport.run()):
            try:
                await _handle_and_close(first, duplex, handle, limits)
            except Exception:
                await happens_within(transport.flushed, _CLOSING_SECONDS)  # a status follows writes
                raise


async def _handle_and_close(
    first: Any, duplex: Duplex, handle: Callable[[Any, Duplex], Awaitable[None]], limits: Limits
) -> None:
    async with task_group() as group:
        listening = group.create_task(_listen_to_caller(first, duplex))
        try:
            await handle(first, duplex)
        except Exception:
            await _close(duplex, listening, _CLOSING_SECONDS)
            raise
        if not await _close(duplex, listening, limits.idle_seconds):
            raise limits.idle_error()


async def _close(duplex: Duplex, listening: asyncio.Task[None], seconds: float) -> bool:
    """Whether all that remained to be written went out within `seconds`."""
    flushed = True
    if duplex.window.size:
        # grpc.aio loses a status that comes during the caller's write, so have its writes stop.
        duplex.send_flow(end=True)
        flushed = await happens_within(duplex.transport.flushed, seconds)
        await asyncio.wait([listening], timeout=_CLOSING_SECONDS)
    listening.cancel()
    return flushed


async def _listen_to_caller(message: Any, duplex: Duplex) -> None:
    ended = False
    while message is not grpc.aio.EOF:
        codec.refuse_newer_item(message)
        if ended and message.WhichOneof("item"):
            raise InvalidRequest("an item was sent after the end of the input")
        await duplex.accept(message)
        if message.flow.end and not ended:
            ended = True
            duplex.finish()
        message = await duplex.transport.read()
        if message is not grpc.aio.EOF and message.HasField("start"):
            raise InvalidRequest("only the first message may have a start")
    duplex.finish()
    duplex.grant(math.inf)  # a caller that has closed its side can grant no more
