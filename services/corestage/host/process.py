"""The life of a stage process: load, warm up, serve, drain."""

import asyncio
import ctypes
import json
import logging
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from typing import Any, NoReturn, TextIO

from corestage.host.launch import Launch
from corestage.host.load_timeout import enforce_load_timeout
from corestage.host.right_of_way import RightOfWay
from corestage.host.scheduler import Scheduler
from corestage.host.service import StageService
from corestage.wire import local
from corestage.wire.endpoint import Endpoint
from corestage.wire.methods import STAGE_CALLS
from corestage.wire.security import Security
from corestage.wire.status import explain_in_full
from corestage.wire.tasks import in_background, new_event_loop
from corestage_runtime.machine.pinning import yield_to_others
from corestage_stages import Audio, CorestageError, Description, Frames, Stage, StageSpec
from corestage_stages.discovery import plugin_named

log = logging.getLogger(__name__)

_CHECK_EVERY = 2.0  # seconds
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # mallopt's parameters


def run(launch: Launch, report: TextIO) -> NoReturn:
    _reuse_freed_memory()
    try:
        new_event_loop().run_until_complete(_serve(launch, report))
        os._exit(0)
    except KeyboardInterrupt:
        os._exit(130)
    except Exception as error:
        if not isinstance(error, CorestageError):
            log.exception("the stage failed")
        print(explain_in_full(error), file=report)
    os._exit(1)  # a normal exit would wait for the compute thread, which may be what is stuck


def _reuse_freed_memory() -> None:
    """Each step makes and frees arrays of a few MB, and fresh pages cost a vocoder a third of its
    time. These are the most that malloc would raise its own thresholds to."""
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
    libc.mallopt(_M_TRIM_THRESHOLD, 64 << 20)


async def _serve(launch: Launch, report: TextIO) -> None:
    stage_type = plugin_named(launch.plugin).stage(launch.kind)
    phases = {"start": time.monotonic()}  # when each ended
    spec = StageSpec(
        model=launch.model,
        precision=launch.precision,
        threads=launch.threads,
        shares_cores=launch.shares_cores,
        settings=launch.settings,
        step_timeout=launch.step_timeout,
    )

    def load() -> tuple[Stage[Any], Description]:
        stage = stage_type.load(spec)
        phases["load"] = time.monotonic()
        stage.warm_up()
        phases["warm_up"] = time.monotonic()
        return stage, stage.describe()

    # Only compute threads are lowered: starved health checks would look like a frozen stage.
    compute = ThreadPoolExecutor(1, "compute", yield_to_others if launch.background else None)
    # A supervisor times the load from outside, where it also sees a process that is frozen.
    timers = [] if launch.supervised else [enforce_load_timeout(os.getpid(), launch.load_timeout)]
    async with in_background(*timers):
        stage, description = await asyncio.wrap_future(compute.submit(load))
    speaks = Audio in stage_type.gives or Frames in stage_type.gives
    scheduler = Scheduler(stage, compute, launch.step_timeout, speaks, RightOfWay(launch.claims))
    service = StageService(launch, stage_type, stage, description, scheduler)
    security = Security(**launch.security) if launch.security else None
    endpoint = Endpoint(service.handlers(), security, replicated=bool(security))
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, (ending := asyncio.Event()).set)

    async def check() -> None:
        if type(stage).check is Stage.check:  # so an idle stage need never wake
            return
        while True:
            await asyncio.sleep(_CHECK_EVERY)
            await scheduler.call(stage.check)

    async with AsyncExitStack() as running:
        await running.enter_async_context(in_background(scheduler.run(), check()))
        await endpoint.start(launch.address)
        await endpoint.set_serving(True)
        if launch.supervised:
            method = STAGE_CALLS[stage_type.kind]
            await running.enter_async_context(
                local.serving(launch.address, method, service.stream, launch.drain_seconds)
            )
            print("ready", json.dumps(phases), file=report)
        else:
            log.warning("ready on %s", launch.address)
        await ending.wait()
        await endpoint.set_serving(False)
        await endpoint.stop(launch.drain_seconds)
