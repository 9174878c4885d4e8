"""What `corestage serve` runs."""

import asyncio
import gc
import logging
import resource
import signal
import socket
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress

from corestage.deployment.blueprint import Blueprint
from corestage.gateways.connections import listen
from corestage.jobs.store import JobStore
from corestage.monitoring import systemd
from corestage.orchestrator.lifecycle import Lifecycle
from corestage.orchestrator.router import Router
from corestage.stack.folders import jobs_folder
from corestage.stack.stack import Stack
from corestage.text.reading import read
from corestage.wire.tasks import in_background

log = logging.getLogger(__name__)

_DESCRIPTORS = 65_536


async def serve(blueprint: Blueprint, read_config: Callable[[], Blueprint]) -> None:
    """Serve until SIGTERM, and drain. SIGINT, or a second SIGTERM, stops at once.

    SIGHUP applies what `read_config` then gives.
    """
    ending, hangup, loop = asyncio.Event(), asyncio.Event(), asyncio.get_running_loop()
    serving = asyncio.create_task(_serve(blueprint, read_config, ending, hangup))

    def halt() -> None:
        if not serving.cancelling():
            serving.cancel()

    loop.add_signal_handler(signal.SIGHUP, hangup.set)
    loop.add_signal_handler(signal.SIGINT, halt)
    loop.add_signal_handler(signal.SIGTERM, lambda: halt() if ending.is_set() else ending.set())
    with suppress(asyncio.CancelledError):
        await serving


async def _serve(
    blueprint: Blueprint,
    read_config: Callable[[], Blueprint],
    ending: asyncio.Event,
    hangup: asyncio.Event,
) -> None:
    server, limits = blueprint.server, blueprint.limits
    host = f"[{server.host}]" if ":" in server.host else server.host
    store = JobStore(jobs_folder(server), server.keep_jobs_hours)
    _allow_descriptors()
    async with AsyncExitStack() as running:
        http = running.enter_context(listen(server.host, server.http_port, limits))
        stack = await running.enter_async_context(
            Stack.start(blueprint, f"{host}:{server.grpc_port}", store, read_config)
        )
        lifecycle = stack.lifecycle
        assert lifecycle
        await asyncio.sleep(0)  # the stages start loading while we import
        from corestage.gateways.http.cors import with_cors
        from corestage.gateways.http.ignored import IgnoredParameters
        from corestage.gateways.http.server import serve_http
        from corestage.stack.http_app import create_app

        app = with_cors(IgnoredParameters(create_app(stack, server)), server.cors_origins)
        await running.enter_async_context(serve_http(app, http, server.security, limits))
        scheme = "https" if server.tls_certificate else "http"
        ports = f"gRPC on {stack.address}, HTTP on {scheme}://{host}:{http.getsockname()[1]}"
        if server.wyoming_port is not None:
            wyoming = running.enter_context(listen(server.host, server.wyoming_port, limits))
            await running.enter_async_context(
                in_background(_serve_wyoming(stack.router, lifecycle, wyoming))
            )
            ports += f", Wyoming (which takes no key) on {host}:{wyoming.getsockname()[1]}"

        running.push_async_callback(stack.drain, 0)  # however we stop, and before the ports close

        async def become_ready() -> None:
            await stack.wait_until_ready(_warm_up)
            gc.freeze()  # or each full collection would hold up the loop to walk our libraries
            log.info("ready: %s", ports)
            systemd.ready()
            if server.wyoming_port is not None and server.wyoming_discovery:
                from corestage.gateways.wyoming.discovery import announced

                await running.enter_async_context(announced(wyoming.getsockname()))
            async with in_background(_reload_at(hangup, lifecycle)):
                await stack.router.metrics.measure_lag()

        async with in_background(become_ready()):
            await ending.wait()
        systemd.stopping()
        seconds = lifecycle.configured.server.drain_seconds
        if open := stack.router.traffic.open:
            log.info("waiting up to %g s for %d request(s)", seconds, open)
        await stack.drain(seconds)


async def _serve_wyoming(router: Router, lifecycle: Lifecycle, listener: socket.socket) -> None:
    from corestage.gateways.wyoming.features import Features
    from corestage.gateways.wyoming.server import serve_wyoming

    server = lifecycle.configured.server
    chat = not server.security.keys if server.wyoming_chat is None else server.wyoming_chat
    features = Features(streaming=server.wyoming_streaming, chat=chat)
    await serve_wyoming(router, listener, features, lifecycle.notice_downloads)


async def _reload_at(hangup: asyncio.Event, lifecycle: Lifecycle) -> None:
    while await hangup.wait():
        hangup.clear()
        with suppress(Exception):  # it has logged the cause
            await lifecycle.reload()


def _allow_descriptors() -> None:
    """The usual soft limit of 1024 is less than our connections alone may take."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _DESCRIPTORS)), hard))


def _warm_up() -> None:
    """Load what the first request would otherwise wait for."""
    import corestage.media.audio_files  # noqa: F401

    read("It costs $1.50 at 9:30.", "en")
