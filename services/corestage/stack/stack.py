"""A whole running system: the stages under their supervisors, and the orchestrator before them."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from corestage.deployment.blueprint import Blueprint
from corestage.gateways.grpc.conversations import ConversationService
from corestage.gateways.grpc.jobs import JobService
from corestage.gateways.grpc.pipelines import OrchestratorService
from corestage.jobs.runner import Jobs
from corestage.jobs.store import JobStore
from corestage.orchestrator.router import Router
from corestage.records.info import StageStatus
from corestage.server.placement import Placement, place
from corestage.server.runtime_folder import runtime_folder
from corestage.server.stage import StageHandle
from corestage.server.supervisor import Supervisor
from corestage.stack.folders import voices_folder
from corestage.voices.store import VoiceStore
from corestage.wire.endpoint import Endpoint
from corestage.wire.tasks import in_background, task_group
from corestage_runtime.machine.topology import read_topology

_STATUS_GRACE = 1.5  # seconds, for a request that has ended to be told its status


class Stack:
    def __init__(self, blueprint: Blueprint, folder: Path, address: str, jobs: Jobs | None) -> None:
        placements = place(blueprint, read_topology())
        self.supervisors = []
        for i, (name, plan) in enumerate(blueprint.stages.items()):
            socket = plan.config.address or f"unix:{folder}/{i}"
            stage = StageHandle(plan, socket, placements.get(name))
            claims = _claims_file(stage.placement, folder)
            self.supervisors.append(Supervisor(stage, folder / f"{i}.tmp", claims, self._changed))
        self.address, self.jobs = address, jobs
        voices = VoiceStore(voices_folder(blueprint.server))
        self.router = Router(blueprint, {s.stage.name: s.stage for s in self.supervisors}, voices)
        self._endpoint = Endpoint(
            {
                **OrchestratorService(self.router, self.statuses).handlers(),
                **ConversationService(self.router).handlers(),
                **(JobService(self.router, jobs).handlers() if jobs else {}),
            },
            blueprint.server.security_at(address),
            buffers=self.router.traffic.buffers,
        )
        self._became_ready, self._warm = asyncio.Event(), False

    @classmethod
    @asynccontextmanager
    async def start(
        cls, blueprint: Blueprint, address: str | None = None, store: JobStore | None = None
    ) -> AsyncIterator["Stack"]:
        """Listen on `address`, or a private socket, and start every stage at once.

        If a stage fails to start, the block ends with its error.
        """
        async with AsyncExitStack() as running:
            folder = running.enter_context(runtime_folder())
            tasks = await running.enter_async_context(task_group())
            jobs = Jobs(store, tasks) if store else None
            stack = cls(blueprint, folder, address or f"unix:{folder}/front", jobs)
            for supervisor in stack.supervisors:
                running.push_async_callback(supervisor.stage.connection.close)
            port = await stack._endpoint.start(stack.address)
            running.push_async_callback(stack._endpoint.stop)
            if address:
                stack.address = f"{address.rpartition(':')[0]}:{port}"
            await running.enter_async_context(in_background(*(s.run() for s in stack.supervisors)))
            running.callback(tasks.cancel_all)  # the jobs, which will be read as failed
            yield stack

    @property
    def ready(self) -> bool:
        stages = all(supervisor.stage.serving for supervisor in self.supervisors)
        return stages and self._warm and not self.router.traffic.draining

    async def wait_until_ready(self, warm_up: Callable[[], None] = lambda: None) -> None:
        """Run the orchestrator's own `warm_up` meanwhile."""
        await asyncio.to_thread(warm_up)
        for supervisor in self.supervisors:
            await supervisor.describe_unloaded()
        self._warm = True
        await self._changed()
        await self._became_ready.wait()

    async def drain(self, seconds: float) -> None:
        """Refuse new requests, and give the open ones so long to end."""
        self.router.traffic.draining = True
        await self._changed()
        await self.router.traffic.drain(seconds)
        await self._endpoint.stop(_STATUS_GRACE)

    async def statuses(self) -> list[StageStatus]:
        queued = self.router.admission.queued
        return await asyncio.gather(*(s.status(queued(s.stage)) for s in self.supervisors))

    async def _changed(self) -> None:
        self.router.admission.review()  # a new replica has room
        await self._endpoint.set_serving(self.ready)
        if self.ready:
            self._became_ready.set()


def _claims_file(placement: Placement | None, folder: Path) -> str | None:
    """One for each set of cores that stages share. The kernel sees to background stages."""
    if placement and placement.shared and not placement.background:
        return f"{folder}/claims-{hash(placement.cpus)}"
    return None
