"""Accept Wyoming connections."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress

from corestage.gateways.wyoming.session import LONGEST_EVENT, Session
from corestage.orchestrator.catalogue import Catalogue
from corestage.orchestrator.router import Router
from corestage.wire.tasks import stop


@asynccontextmanager
async def serve_wyoming(router: Router, listener: socket.socket) -> AsyncIterator[None]:
    sessions: set[asyncio.Task[None]] = set()

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(ConnectionError):
            await Session(Catalogue(router), reader, writer).run()

    def connected(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        sessions.add(task := asyncio.create_task(serve(reader, writer)))
        task.add_done_callback(sessions.discard)

    with closing(await asyncio.start_server(connected, sock=listener, limit=LONGEST_EVENT)):
        try:
            yield
        finally:
            await stop(*sessions)
