"""Run uvicorn as one task among the stack's others."""

import asyncio
import socket
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager

import uvicorn
from starlette.types import ASGIApp, Receive, Scope, Send

from corestage.gateways.connections import Connection, accept_forever
from corestage.wire.limits import HANDSHAKE_SECONDS, MAX_WEBSOCKET_MESSAGE_BYTES, Limits
from corestage.wire.security import Security
from corestage.wire.tasks import in_background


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
    app: ASGIApp, listener: socket.socket, security: Security, limits: Limits
) -> AsyncIterator[None]:
    async def on_connection(scope: Scope, receive: Receive, send: Send) -> None:
        with scope["state"]["connection"].busy():
            await app(scope, receive, send)

    config = uvicorn.Config(
        on_connection,
        lifespan="off",
        log_config=None,
        timeout_graceful_shutdown=1,
        ssl_certfile=security.tls_certificate,
        ssl_keyfile=security.tls_key,
        ws_max_size=MAX_WEBSOCKET_MESSAGE_BYTES,
        ws_per_message_deflate=False,
    )
    config.load()
    server = _Server(config)
    new_protocol: Callable[..., asyncio.Protocol] = config.http_protocol_class

    async def attach(connection: Connection) -> None:
        state = {"connection": connection}
        await asyncio.get_running_loop().connect_accepted_socket(
            lambda: new_protocol(config=config, server_state=server.server_state, app_state=state),
            connection.socket,
            ssl=config.ssl,
            ssl_handshake_timeout=HANDSHAKE_SECONDS if config.ssl else None,
        )

    # We accept the connections, as uvicorn would neither count nor close those that stay silent.
    serving = asyncio.create_task(server.serve(sockets=[]))
    try:
        async with in_background(accept_forever(listener, limits, attach)):
            yield
    finally:
        server.stopped.set()
        await serving
