"""The HTTP side of a stack."""

import asyncio
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any

import uvicorn
from fastapi import FastAPI
from fastapi.responses import JSONResponse

from corestage.stack import Stack


def create_app(stack: Stack) -> FastAPI:
    app = FastAPI(openapi_url=None)  # its documentation pages would load scripts from outside

    @app.get("/health")
    async def health() -> JSONResponse:
        if stack.ready:
            return JSONResponse({"status": "ready"})
        return JSONResponse({"status": "not ready"}, status_code=503)

    @app.get("/v1/stages")
    async def stages() -> dict[str, Any]:
        return {"stages": stack.statuses()}

    return app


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
async def serve_http(stack: Stack, listener: socket.socket) -> AsyncIterator[None]:
    config = uvicorn.Config(
        create_app(stack), lifespan="off", log_config=None, timeout_graceful_shutdown=1
    )
    server = _Server(config)
    serving = asyncio.create_task(server.serve([listener]))
    try:
        yield
    finally:
        server.stopped.set()
        await serving
