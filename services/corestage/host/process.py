"""The life of a stage process: load, warm up, serve."""

import asyncio
import json
import logging
import os
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NoReturn, TextIO

from corestage.host.launch import Launch
from corestage.host.right_of_way import RightOfWay
from corestage.host.scheduler import Scheduler
from corestage.host.service import StageService
from corestage.wire.endpoint import Endpoint
from corestage.wire.status import explain
from corestage_runtime.machine.pinning import yield_to_others
from corestage_stages import Audio, CorestageError, Description, Frames, Stage, StageSpec
from corestage_stages.discovery import plugin_named

log = logging.getLogger(__name__)


def run(launch: Launch, report: TextIO) -> NoReturn:
    try:
        asyncio.run(_serve(launch, report))
    except KeyboardInterrupt:
        os._exit(130)
    except Exception as error:
        if not isinstance(error, CorestageError):
            log.exception("the stage failed")
        print(explain(error), file=report)
    os._exit(1)  # a normal exit would wait for the compute thread, which may be what is stuck


async def _serve(launch: Launch, report: TextIO) -> None:
    stage_type = plugin_named(launch.plugin).stage(launch.kind)
    phases = {"start": time.monotonic()}  # when each ended
    spec = StageSpec(
        model=launch.model,
        precision=launch.precision,
        threads=launch.threads,
        shares_cores=launch.shares_cores,
        settings=launch.settings,
    )

    def load() -> tuple[Stage[Any], Description]:
        stage = stage_type.load(spec)
        phases["load"] = time.monotonic()
        stage.warm_up()
        phases["warm_up"] = time.monotonic()
        return stage, stage.describe()

    # Only compute threads are lowered: starved health checks would look like a frozen stage.
    compute = ThreadPoolExecutor(1, "compute", yield_to_others if launch.background else None)
    stage, description = await asyncio.wrap_future(compute.submit(load))
    speaks = Audio in stage_type.gives or Frames in stage_type.gives
    scheduler = Scheduler(stage, compute, launch.step_timeout, speaks, RightOfWay(launch.claims))
    service = StageService(launch, stage_type, stage, description, scheduler)
    endpoint = Endpoint(service.handlers())
    await endpoint.start(launch.address)
    await endpoint.set_serving(True)
    print("ready", json.dumps(phases) if launch.parent else f"on {launch.address}", file=report)
    await scheduler.run()
