"""A whole running system: the stages under their supervisors, and the orchestrator before them."""

import asyncio
import tempfile
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import Future
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress

from corestage.deployment.blueprint import Blueprint
from corestage.gateways.grpc.conversations import ConversationService
from corestage.gateways.grpc.jobs import JobService
from corestage.gateways.grpc.pipelines import OrchestratorService
from corestage.jobs.runner import Jobs
from corestage.jobs.store import JobStore
from corestage.monitoring.metrics import Metrics
from corestage.orchestrator.router import Router
from corestage.records.info import StageStatus
from corestage.server.link import Link
from corestage.server.placement import Placement, place
from corestage.server.supervisor import Supervisor
from corestage.wire.endpoint import Endpoint
from corestage.wire.tasks import stop
from corestage_runtime.machine.topology import read_topology

_LAST_WORDS = 1.5  # seconds, for a request that has ended to be told its status


class Stack:
    def __init__(
        self, blueprint: Blueprint, sockets: str, address: str, store: JobStore | None
    ) -> None:
        placements, self.metrics = place(blueprint, read_topology()), Metrics(self.statuses)
        links = {}
        for i, (name, stage) in enumerate(blueprint.stages.items()):
            socket = stage.config.address or f"unix:{sockets}/{i}"
            links[name] = Link(stage, socket, placements.get(name), self.metrics)
        self.supervisors = [
            Supervisor(link, _claims_file(link.placement, sockets), self._changed)
            for link in links.values()
        ]
        self.address = address
        self.router = Router(blueprint, links)
        self.jobs = Jobs(store) if store else None
        self._endpoint = Endpoint(
            {
                **OrchestratorService(self.router, self.statuses).handlers(),
                **ConversationService(self.router).handlers(),
                **(JobService(self.router, self.jobs).handlers() if self.jobs else {}),
            },
            blueprint.server.security_at(address),
            idle_seconds=blueprint.limits.idle_seconds,
        )
        self._became_ready: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._warm = False
        self._watching: list[asyncio.Task[None]] = []

    @classmethod
    @asynccontextmanager
    async def start(
        cls, blueprint: Blueprint, address: str | None = None, store: JobStore | None = None
    ) -> AsyncIterator["Stack"]:
        """Listen on `address`, or a private socket, and start every stage at once."""
        async with AsyncExitStack() as cleanup:
            sockets = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="corestage-"))
            stack = cls(blueprint, sockets, address or f"unix:{sockets}/front", store)
            for supervisor in stack.supervisors:
                cleanup.push_async_callback(supervisor.link.close)
            port = await stack._endpoint.start(stack.address)
            if address:
                stack.address = f"{address.rpartition(':')[0]}:{port}"
            stack._watching = [asyncio.create_task(s.run()) for s in stack.supervisors]
            cleanup.push_async_callback(stack._endpoint.stop)
            cleanup.push_async_callback(stop, *stack._watching)
            if stack.jobs:
                cleanup.push_async_callback(stack.jobs.close)
            yield stack

    @property
    def ready(self) -> bool:
        stages = all(supervisor.link.serving for supervisor in self.supervisors)
        return stages and self._warm and not self.router.traffic.draining

    async def drain(self, seconds: float) -> None:
        """Refuse new requests, and give the open ones so long to end."""
        self.router.traffic.draining = True
        await self._changed()
        await self.router.traffic.drain(seconds)
        await self._endpoint.stop(_LAST_WORDS)

    def statuses(self) -> list[StageStatus]:
        return [s.status(self.router.admission.queued(s.link)) for s in self.supervisors]

    async def wait_until_ready(self, warm_up: Callable[[], None] = lambda: None) -> None:
        """Run the orchestrator's own `warm_up` meanwhile. Raises if a stage fails to start."""
        await asyncio.to_thread(warm_up)
        self._warm = True
        await self._changed()
        await self._wait(self._became_ready)

    async def run_forever(self) -> None:
        await self._wait()

    async def _wait(self, *goals: asyncio.Future[None]) -> None:
        done, _ = await asyncio.wait([*goals, *self._watching], return_when=asyncio.FIRST_COMPLETED)
        for future in done:
            future.result()

    async def _changed(self) -> None:
        self.router.admission.review()  # a new replica has room
        await self._endpoint.set_serving(self.ready)
        if self.ready and not self._became_ready.done():
            self._became_ready.set_result(None)


def _claims_file(placement: Placement | None, folder: str) -> str | None:
    """One for each set of cores that stages share. The kernel sees to background stages."""
    if placement and placement.shared and not placement.background:
        return f"{folder}/claims-{hash(placement.cpus)}"
    return None


@contextmanager
def private_stack(blueprint: Blueprint) -> Iterator[Stack]:
    """Run a stack for the length of a block of ordinary code."""
    ready: Future[Stack] = Future()

    async def run() -> None:
        try:
            async with Stack.start(blueprint) as stack:
                await stack.wait_until_ready()
                ready.set_result(stack)
                await stack.run_forever()
        except Exception as error:
            ready.set_exception(error)

    def work() -> None:
        with suppress(asyncio.CancelledError):
            loop.run_until_complete(running)

    loop = asyncio.new_event_loop()
    running = loop.create_task(run())
    # Stages die with the thread that started them, so this one lasts as long as the block.
    thread = threading.Thread(target=work, name="stack", daemon=True)
    thread.start()
    try:
        yield ready.result()
    finally:
        loop.call_soon_threadsafe(running.cancel)
        thread.join()
        loop.run_until_complete(loop.shutdown_asyncgens())
        loop.close()
