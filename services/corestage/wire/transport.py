"""What carries a stream's messages: gRPC, or the socket of `local.py`."""

import asyncio
from collections import deque
from contextlib import suppress
from typing import Any, Protocol

import grpc


class Transport(Protocol):
    flushed: asyncio.Event
    """Set while nothing waits to be written."""

    async def read(self) -> Any:
        """The next message, or `grpc.aio.EOF`. A caller's raises `grpc.RpcError` for a failure."""

    def post(self, message: Any) -> None:
        """Write a message, or with None, close a caller's side of the stream."""

    async def run(self) -> None:
        """Must run for as long as the transport is used."""

    def cancel(self) -> None:
        """End a caller's call."""


class GrpcTransport:
    def __init__(self, stream: Any) -> None:
        """`stream` is a `grpc.aio` call, or the context of one on the server."""
        self._stream = stream
        self._outbox: deque[Any] = deque()
        self._posted, self.flushed = asyncio.Event(), asyncio.Event()
        self.flushed.set()

    async def read(self) -> Any:
        return await self._stream.read()

    def post(self, message: Any) -> None:
        if self._outbox and _is_flow(last := self._outbox[-1]) and _is_flow(message):
            # Otherwise these would pile up for a peer that sends and never reads.
            message.flow.credits += last.flow.credits
            last.MergeFrom(message)
        else:
            self._outbox.append(message)
        self.flushed.clear()
        self._posted.set()

    async def run(self) -> None:
        """Writes have a task to themselves, as cancelling one would break the whole call."""
        closed = False
        while True:
            await self._posted.wait()
            while self._outbox:
                message = self._outbox.popleft()
                # A write fails only when the call is over, and reading tells why.
                with suppress(grpc.RpcError, grpc.aio.BaseError, asyncio.InvalidStateError):
                    if message is None:
                        closed = True
                        await self._stream.done_writing()
                    elif not closed:
                        await self._stream.write(message)
            self._posted.clear()
            self.flushed.set()

    def cancel(self) -> None:
        self._stream.cancel()


def _is_flow(message: Any) -> bool:
    return message is not None and message.WhichOneof("item") is None
