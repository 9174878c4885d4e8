"""A stage's streaming call over a plain Unix socket, between a server and the stages it starts.

gRPC hands each message through three threads, which costs as much as all the rest of a hop. Here a
call is one connection that carries the same messages. Both ends are ours and keep to their credits,
so no other flow control is needed. Hanging up cancels the call.
"""

import asyncio
import json
import struct
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, closing
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor

from corestage.wire.duplex import Duplex
from corestage.wire.limits import BufferPool, Limits
from corestage.wire.methods import request_type, response_type
from corestage.wire.status import status_of
from corestage.wire.streams import answer
from corestage.wire.tasks import cancel_until_done, task_group

_HEADER = struct.Struct("<BI")  # a frame's kind, and the length of its body
_OPEN = 0  # the caller's first. JSON: the deadline on the monotonic clock, or null
_MESSAGE = 1
_CLOSE = 2  # from the caller, empty: it sends no more
_STATUS = 3  # the stage's last. JSON: the code's name, the details and the trailers
_BACKLOG = 4096
CUT_OFF = "the call was cut off"

Handler = Callable[[Any, Duplex, float | None], Awaitable[None]]
"""Is given the first message, the stream and the deadline."""


class LocalTransport(asyncio.Protocol):
    def __init__(self, incoming: Any) -> None:
        self._parse = incoming.FromString
        self.socket: Any = None
        self._partial = bytearray()
        self._frames: deque[tuple[int, bytes]] = deque()
        self._arrived, self.flushed = asyncio.Event(), asyncio.Event()
        self.flushed.set()
        self._lost = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.socket = transport

    def connection_lost(self, _: Exception | None) -> None:
        self._lost = True
        self._arrived.set()

    def data_received(self, data: bytes) -> None:
        self._partial += data
        while len(self._partial) >= _HEADER.size:
            kind, length = _HEADER.unpack_from(self._partial)
            if len(self._partial) < (end := _HEADER.size + length):
                break
            self._frames.append((kind, bytes(self._partial[_HEADER.size : end])))
            del self._partial[:end]
            self._arrived.set()

    async def read(self) -> Any:
        kind, body = await self.next_frame()
        if kind == _MESSAGE:
            return self._parse(body)
        if kind == _STATUS and (status := json.loads(body))[0] != "OK":
            raise _failure(*status)
        return grpc.aio.EOF

    def post(self, message: Any) -> None:
        if message is None:
            self.send_frame(_CLOSE, b"")
        else:
            self.send_frame(_MESSAGE, message.SerializeToString())

    async def run(self) -> None:
        """The event loop does all the writing."""

    def cancel(self) -> None:
        self.socket.abort()

    async def next_frame(self) -> tuple[int, bytes]:
        while not self._frames:
            if self._lost:
                raise _failure("UNAVAILABLE", CUT_OFF)
            self._arrived.clear()
            await self._arrived.wait()
        return self._frames.popleft()

    def send_frame(self, kind: int, body: bytes) -> None:
        if not self.socket.is_closing():
            self.socket.write(_HEADER.pack(kind, len(body)) + body)


async def connect(address: str, method: MethodDescriptor, deadline: float | None) -> LocalTransport:
    """Start a call to the stage whose gRPC `address` is `unix:PATH`."""
    transport, loop = LocalTransport(response_type(method)), asyncio.get_running_loop()
    try:
        await loop.create_unix_connection(lambda: transport, _path(address))
    except OSError as error:
        raise _failure("UNAVAILABLE", f"cannot connect: {error.strerror}") from None
    transport.send_frame(_OPEN, json.dumps(deadline).encode())
    return transport


@asynccontextmanager
async def serving(
    address: str, method: MethodDescriptor, handle: Handler, drain_seconds: float
) -> AsyncIterator[None]:
    """When the block ends well, calls under way have `drain_seconds` to finish."""

    class Incoming(LocalTransport):
        def connection_made(self, transport: asyncio.BaseTransport) -> None:
            super().connection_made(transport)
            self.task = group.create_task(_answer(self, method, handle))

        def connection_lost(self, error: Exception | None) -> None:
            cancel_until_done(self.task)

    async with task_group() as group:
        server = await asyncio.get_running_loop().create_unix_server(
            lambda: Incoming(request_type(method)), _path(address), backlog=_BACKLOG
        )
        with closing(server):
            yield
        if group.running:
            await asyncio.wait(group.running, timeout=drain_seconds)
        group.cancel_all()


async def _answer(transport: LocalTransport, method: MethodDescriptor, handle: Handler) -> None:
    with closing(transport.socket):
        deadline = json.loads((await transport.next_frame())[1])
        try:
            await answer(
                transport,
                response_type(method),
                lambda first, duplex: handle(first, duplex, deadline),
                BufferPool(Limits()),
            )
        except Exception as error:
            code, details, trailers = status_of(error, private=True)
        else:
            code, details, trailers = grpc.StatusCode.OK, "", ()
        transport.send_frame(_STATUS, json.dumps([code.name, details, trailers]).encode())
        # The caller hangs up. If we did, a late write of its own would fail and lose the status.
        await asyncio.Future()


def _path(address: str) -> str:
    return address.removeprefix("unix:") + ".local"


def _failure(code: str, details: str, trailers: Sequence[Any] = ()) -> grpc.RpcError:
    metadata = grpc.aio.Metadata(*map(tuple, trailers))
    return grpc.aio.AioRpcError(grpc.StatusCode[code], grpc.aio.Metadata(), metadata, details)
