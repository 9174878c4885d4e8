"""Accept Wyoming connections."""

import asyncio
import socket
from collections.abc import Awaitable, Callable
from contextlib import closing
from typing import NoReturn

from corestage.gateways.connections import Connection, accept_forever
from corestage.gateways.wyoming.agent import Conversations
from corestage.gateways.wyoming.features import Features
from corestage.gateways.wyoming.session import Session
from corestage.orchestrator.catalogue import Catalogue
from corestage.orchestrator.router import Router
from corestage.wire.limits import SMALL_BYTES


async def serve_wyoming(
    router: Router,
    listener: socket.socket,
    features: Features,
    refresh: Callable[[], Awaitable[None]],
) -> NoReturn:
    """`refresh` is awaited for each connection, so that a new download is offered."""
    conversations = Conversations()

    async def serve(connection: Connection) -> None:
        reader, writer = await asyncio.open_connection(sock=connection.socket, limit=SMALL_BYTES)
        with closing(writer):
            await refresh()
            session = Session(
                Catalogue(router), features, conversations, connection, reader, writer
            )
            await session.run()
            if writer.transport.get_write_buffer_size():  # it is not reading, so keep nothing
                writer.transport.abort()

    await accept_forever(listener, router.limits, serve)
