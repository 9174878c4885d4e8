"""All of a server's stages, and the one way in which they move from one blueprint to another."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from functools import partial
from itertools import count
from pathlib import Path

from corestage.deployment.blueprint import Blueprint, StagePlan
from corestage.records.info import StageChanges
from corestage.server.budget import MemoryBudget
from corestage.server.placement import Placement, place
from corestage.server.stage import StageHandle
from corestage.server.supervisor import Supervisor
from corestage.wire.tasks import task_group
from corestage_runtime.machine.topology import read_topology
from corestage_stages import Unavailable

_ENDING_SECONDS = 5.0  # for which a change waits until the processes that it stopped are gone

Switch = Callable[[Blueprint, Mapping[str, StageHandle]], None]
"""Sends new requests to these stages."""


class Supervisors:
    def __init__(
        self,
        blueprint: Blueprint,
        folder: Path,
        changed: Callable[[], Awaitable[None]],
    ) -> None:
        self._folder, self._changed = folder, changed
        self._tasks: asyncio.TaskGroup | None = None
        self._numbers, self._topology = count(), read_topology()
        self._running: dict[Supervisor, asyncio.Task[None]] = {}
        self._budget = MemoryBudget(lambda: [supervisor.stage for supervisor in self._running])
        self._budget.configure(blueprint)
        self.current: dict[str, Supervisor] = {}
        """Those of the stages that new requests find."""
        self.current = self._supervise(blueprint)

    @property
    def stages(self) -> dict[str, StageHandle]:
        return {name: supervisor.stage for name, supervisor in self.current.items()}

    @property
    def passing(self) -> list[Supervisor]:
        """Of the stages that are about to come into service, or that are draining."""
        return [s for s in self._running if self.current.get(s.stage.name) is not s]

    async def run(self) -> None:
        """Runs until cancelled. Raises if one of the first blueprint's stages fails to start."""
        async with task_group() as self._tasks:
            try:
                for supervisor in self.current.values():
                    self._keep_running(supervisor)
                await _started(self.current.values())
                await asyncio.Future()
            finally:
                self._tasks = None

    async def move_to(
        self, blueprint: Blueprint, switch: Switch, renewed: Collection[str] = ()
    ) -> StageChanges:
        """Start what is new, `switch` once all of it serves, and retire what is old.

        A stage is kept unless its block or its cores have changed, or its name is `renewed`.
        If this fails or is cancelled before the switch, nothing has changed.
        """
        before, after = self.current, self._supervise(blueprint, renewed)
        new = [
            supervisor for name, supervisor in after.items() if before.get(name) is not supervisor
        ]
        old = [
            supervisor for name, supervisor in before.items() if after.get(name) is not supervisor
        ]
        try:
            for supervisor in new:
                self._keep_running(supervisor)
            await _brought_into_service(new)
        except BaseException:
            await self._retire(new)
            raise
        changes = StageChanges(started=_names(new), stopped=_names(old))
        self.current = after
        for name, supervisor in after.items():
            supervisor.stage.plan = blueprint.stages[name]
        self._budget.configure(blueprint)
        switch(blueprint, self.stages)
        await self._retire(old)
        await self._changed()
        await self._budget.trim()
        return changes

    def _supervise(
        self, blueprint: Blueprint, renewed: Collection[str] = ()
    ) -> dict[str, Supervisor]:
        placements, supervisors = place(blueprint, self._topology), {}
        for name, plan in blueprint.stages.items():
            running, placement = self.current.get(name), placements.get(name)
            if running and name not in renewed and _runs(running.stage, plan, placement):
                supervisors[name] = running
            else:
                supervisors[name] = self._new(plan, placement)
        return supervisors

    def _new(self, plan: StagePlan, placement: Placement | None) -> Supervisor:
        scratch = self._folder / str(next(self._numbers))
        stage = StageHandle(plan, plan.config.address or f"unix:{scratch}/s", placement)
        claims = _claims_file(placement, self._folder)
        supervisor = Supervisor(stage, scratch, claims, self._budget, self._changed)
        # A request may have chosen the stage just before it was retired, and not yet hold it.
        stage.on_wanted = partial(self._keep_running, supervisor)
        return supervisor

    def _keep_running(self, supervisor: Supervisor) -> None:
        async def run() -> None:
            await supervisor.run()
            del self._running[supervisor]

        if self._tasks and supervisor not in self._running:
            self._running[supervisor] = self._tasks.create_task(run())

    async def _retire(self, supervisors: Collection[Supervisor]) -> None:
        """Waits for those that are idle to end, but not for open requests."""
        for supervisor in supervisors:
            supervisor.stage.retire()
        if ending := [
            task for s, task in self._running.items() if s in supervisors and s.stage.idle
        ]:
            await asyncio.wait(ending, timeout=_ENDING_SECONDS)


def _runs(stage: StageHandle, plan: StagePlan, placement: Placement | None) -> bool:
    def launched(plan: StagePlan) -> object:
        """A block may spell out the plugin, kind and precision that it had by default."""
        block = plan.config.model_dump(exclude={"plugin", "kind", "precision"})
        return plan.info, block, plan.origin

    return launched(stage.plan) == launched(plan) and stage.placement == placement


def _names(supervisors: Iterable[Supervisor]) -> tuple[str, ...]:
    """Leaves out the stages that were only offered on demand."""
    return tuple(s.stage.name for s in supervisors if s.stage.pid or not s.stage.plan.on_demand)


async def _started(supervisors: Iterable[Supervisor]) -> None:
    async with task_group() as group:
        for supervisor in supervisors:
            group.create_task(supervisor.started())


async def _brought_into_service(supervisors: Collection[Supervisor]) -> None:
    await _started(supervisors)
    for supervisor in supervisors:
        if supervisor.stage.state == "unloaded":
            await supervisor.describe()
    for stage in (supervisor.stage for supervisor in supervisors):
        if not stage.serving:
            raise Unavailable(f"stage {stage.name!r} is {stage.state}: {stage.trouble}")


def _claims_file(placement: Placement | None, folder: Path) -> str | None:
    """One for each set of cores that stages share. The kernel sees to background stages."""
    if placement and placement.shared and not placement.background:
        return f"{folder}/claims-{hash(placement.cpus)}"
    return None
