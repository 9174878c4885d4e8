"""What `corestage serve` runs."""

import asyncio
import logging
import os
import signal
import socket
from contextlib import suppress
from pathlib import Path

from corestage.blueprint import Blueprint
from corestage.config import ServerConfig
from corestage.jobs.store import JobStore, default_folder
from corestage.stack import Stack
from corestage.text.numbers import read_numbers
from corestage_stages import Unavailable

log = logging.getLogger(__name__)


async def serve(blueprint: Blueprint, server: ServerConfig) -> None:
    """Serve until SIGINT or SIGTERM."""
    serving = asyncio.create_task(_serve(blueprint, server))
    for stop_signal in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(
            stop_signal, lambda: serving.cancelling() or serving.cancel()
        )
    with suppress(asyncio.CancelledError):
        await serving


async def _serve(blueprint: Blueprint, server: ServerConfig) -> None:
    host = f"[{server.host}]" if ":" in server.host else server.host
    store = JobStore(Path(server.jobs or default_folder()), server.keep_jobs_hours)
    with _listen(server.host, server.http_port) as listener:
        async with Stack.start(blueprint, f"{host}:{server.grpc_port}", store) as stack:
            await asyncio.sleep(0)  # the stages start loading while we import
            from corestage.web import serve_http

            async with serve_http(stack, listener):
                await stack.wait_until_ready(_warm_up)
                http_port = listener.getsockname()[1]
                log.info("ready: gRPC on %s, HTTP on http://%s:%d", stack.address, host, http_port)
                await stack.run_forever()


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise Unavailable(f"cannot listen on {host}:{port}: {cause}") from None


def _warm_up() -> None:
    """Load what the first request would otherwise wait for."""
    import corestage.audio_files  # noqa: F401

    read_numbers("It costs $1.50 at 9:30.", "en")
