"""What `corestage serve` runs."""

import asyncio
import logging
import os
import signal
import socket
from contextlib import AsyncExitStack, suppress
from pathlib import Path

from corestage.deployment.blueprint import Blueprint
from corestage.jobs.store import JobStore, default_folder
from corestage.stack.stack import Stack
from corestage.text.numbers import read_numbers
from corestage.wire.tasks import first_of
from corestage_stages import Unavailable

log = logging.getLogger(__name__)


async def serve(blueprint: Blueprint) -> None:
    """Serve until SIGTERM, and drain. SIGINT, or a second SIGTERM, stops at once."""
    ending, loop = asyncio.Event(), asyncio.get_running_loop()
    serving = asyncio.create_task(_serve(blueprint, ending))

    def halt() -> None:
        if not serving.cancelling():
            serving.cancel()

    loop.add_signal_handler(signal.SIGINT, halt)
    loop.add_signal_handler(signal.SIGTERM, lambda: halt() if ending.is_set() else ending.set())
    with suppress(asyncio.CancelledError):
        await serving


async def _serve(blueprint: Blueprint, ending: asyncio.Event) -> None:
    server, idle = blueprint.server, blueprint.limits.idle_seconds
    host = f"[{server.host}]" if ":" in server.host else server.host
    store = JobStore(Path(server.jobs or default_folder()), server.keep_jobs_hours)
    async with AsyncExitStack() as running:
        http = running.enter_context(_listen(server.host, server.http_port, idle))
        stack = await running.enter_async_context(
            Stack.start(blueprint, f"{host}:{server.grpc_port}", store)
        )
        await asyncio.sleep(0)  # the stages start loading while we import
        from corestage.gateways.http.app import create_app
        from corestage.gateways.http.server import serve_http

        app = create_app(stack, server)
        await running.enter_async_context(serve_http(app, http, server.security))
        scheme = "https" if server.tls_certificate else "http"
        doors = f"gRPC on {stack.address}, HTTP on {scheme}://{host}:{http.getsockname()[1]}"
        if server.wyoming_port is not None:
            from corestage.gateways.wyoming.server import serve_wyoming

            wyoming = running.enter_context(_listen(server.host, server.wyoming_port, idle))
            await running.enter_async_context(serve_wyoming(stack.router, wyoming))
            doors += f", Wyoming (which takes no key) on {host}:{wyoming.getsockname()[1]}"

        async def work() -> None:
            await stack.wait_until_ready(_warm_up)
            log.info("ready: %s", doors)
            await stack.run_forever()

        await first_of(work(), ending.wait())
        if open := stack.router.traffic.open:
            log.info("waiting up to %g s for %d request(s)", server.drain_seconds, open)
        await stack.drain(server.drain_seconds)


def _listen(host: str, port: int, idle_seconds: float) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, dualstack_ipv6=host == "::")
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise Unavailable(f"cannot listen on {host}:{port}: {cause}") from None
    # Connections inherit this. It drops a client that has stopped reading.
    milliseconds = min(int(1000 * idle_seconds), 2**31 - 1)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, milliseconds)
    return listener


def _warm_up() -> None:
    """Load what the first request would otherwise wait for."""
    import corestage.media.audio_files  # noqa: F401

    read_numbers("It costs $1.50 at 9:30.", "en")
