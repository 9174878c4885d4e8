"""A whole running system: the stages under their supervisors, and the orchestrator before them."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any

from corestage.deployment.blueprint import Blueprint
from corestage.gateways.grpc.conversations import ConversationService
from corestage.gateways.grpc.jobs import JobService
from corestage.gateways.grpc.models import ModelService
from corestage.gateways.grpc.pipelines import OrchestratorService
from corestage.jobs.runner import Jobs
from corestage.jobs.store import JobStore
from corestage.orchestrator.lifecycle import Lifecycle
from corestage.orchestrator.router import Router
from corestage.records.info import StageStatus
from corestage.server.runtime_folder import runtime_folder
from corestage.server.supervisors import Supervisors
from corestage.stack.folders import voices_folder
from corestage.voices.store import VoiceStore
from corestage.wire.endpoint import Endpoint, Handlers
from corestage.wire.tasks import in_background, task_group

_STATUS_GRACE = 1.5  # seconds, for a request that has ended to be told its status


class Stack:
    def __init__(
        self,
        blueprint: Blueprint,
        folder: Path,
        address: str,
        jobs: Jobs | None,
        read_config: Callable[[], Blueprint] | None,
    ) -> None:
        self.address, self.jobs = address, jobs
        self.supervisors = supervisors = Supervisors(blueprint, folder, self._changed)
        voices = VoiceStore(voices_folder(blueprint.server))
        self.router = router = Router(blueprint, supervisors.stages, voices)
        self.lifecycle = read_config and Lifecycle(blueprint, read_config, supervisors, router)
        security = blueprint.server.security_at(address)
        self._endpoint = Endpoint(self._handlers(), security, buffers=router.traffic.buffers)
        self._became_ready, self._warm = asyncio.Event(), False

    @classmethod
    @asynccontextmanager
    async def start(
        cls,
        blueprint: Blueprint,
        address: str | None = None,
        store: JobStore | None = None,
        read_config: Callable[[], Blueprint] | None = None,
    ) -> AsyncIterator["Stack"]:
        """Listen on `address`, or a private socket, and start every stage at once.

        If a stage fails to start, the block ends with its error. Only with `read_config` can
        models come and go.
        """
        async with AsyncExitStack() as running:
            folder = running.enter_context(runtime_folder())
            tasks = await running.enter_async_context(task_group())
            jobs = Jobs(store, tasks) if store else None
            stack = cls(blueprint, folder, address or f"unix:{folder}/front", jobs, read_config)
            port = await stack._endpoint.start(stack.address)
            running.push_async_callback(stack._endpoint.stop)
            if address:
                stack.address = f"{address.rpartition(':')[0]}:{port}"
            await running.enter_async_context(in_background(stack.supervisors.run()))
            running.callback(tasks.cancel_all)  # the jobs, which will be read as failed
            yield stack

    @property
    def ready(self) -> bool:
        stages = all(stage.serving for stage in self.router.stages.values())
        return stages and self._warm and not self.router.traffic.draining

    async def wait_until_ready(self, warm_up: Callable[[], None] = lambda: None) -> None:
        """Run the orchestrator's own `warm_up` meanwhile."""
        await asyncio.to_thread(warm_up)
        for supervisor in self.supervisors.current.values():
            if supervisor.stage.state == "unloaded":
                await supervisor.describe()
        if self.lifecycle:
            await self.lifecycle.notice_downloads()
        self._warm = True
        await self._changed()
        await self._became_ready.wait()

    async def drain(self, seconds: float) -> None:
        """Refuse new requests, give the open ones so long to end, and then fail them."""
        self.router.traffic.draining = True
        await self._changed()
        await self.router.traffic.drain(seconds)
        await self.router.traffic.stop(_STATUS_GRACE)
        await self._endpoint.stop(_STATUS_GRACE)

    async def statuses(self, passing: bool = True) -> list[StageStatus]:
        """With `passing`, those that are coming or draining go first, and names may repeat."""
        others = self.supervisors.passing if passing else []
        supervisors = [*others, *self.supervisors.current.values()]
        queued = self.router.admission.queued
        return await asyncio.gather(*(s.status(queued(s.stage)) for s in supervisors))

    def _handlers(self) -> Handlers:
        handlers = {
            **OrchestratorService(self.router, self.statuses).handlers(),
            **ConversationService(self.router).handlers(),
            **(JobService(self.router, self.jobs).handlers() if self.jobs else {}),
        }
        if not (lifecycle := self.lifecycle):
            return handlers

        async def up_to_date(handler: Callable[..., Awaitable[Any]], *arguments: Any) -> Any:
            await lifecycle.notice_downloads()
            return await handler(*arguments)

        handlers = {method: partial(up_to_date, handler) for method, handler in handlers.items()}
        return {**handlers, **ModelService(lifecycle).handlers()}

    async def _changed(self) -> None:
        self.router.admission.review()  # a new replica has room
        await self._endpoint.set_serving(self.ready)
        if self.ready:
            self._became_ready.set()
