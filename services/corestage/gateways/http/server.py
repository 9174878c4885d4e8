"""Run uvicorn as one task among the stack's others."""

import asyncio
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import uvicorn
from starlette.types import ASGIApp

from corestage.wire.security import Security

_LONGEST_MESSAGE = 1 << 20  # bytes, on a WebSocket


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config) -> None:
        super().__init__(config)
        self.stopped = asyncio.Event()

    async def main_loop(self) -> None:
        await self.stopped.wait()  # uvicorn's own wakes ten times a second, even when idle

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # signals stop the whole stack, not this part of it


@asynccontextmanager
async def serve_http(
    app: ASGIApp, listener: socket.socket, security: Security
) -> AsyncIterator[None]:
    # Connections inherit this. Without it, a first chunk would wait 40 ms behind the headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    config = uvicorn.Config(
        app,
        lifespan="off",
        log_config=None,
        timeout_graceful_shutdown=1,
        ssl_certfile=security.tls_certificate,
        ssl_keyfile=security.tls_key,
        ws_max_size=_LONGEST_MESSAGE,
        ws_per_message_deflate=False,
    )
    server = _Server(config)
    serving = asyncio.create_task(server.serve([listener]))
    try:
        yield
    finally:
        server.stopped.set()
        await serving
