"""Keep one stage in service: start its process, watch it, and start it again when it dies."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from corestage.records.info import StageStatus
from corestage.server import process
from corestage.server.budget import MemoryBudget
from corestage.server.placement import Placement, demand_of
from corestage.server.stage import StageHandle, State
from corestage.server.starvation import Scheduling
from corestage.v1.stage_pb2 import DescribeStageResponse
from corestage.wire import codec
from corestage.wire.status import explain_in_full
from corestage.wire.tasks import first_of
from corestage_stages import Unavailable

log = logging.getLogger(__name__)

# All in seconds.
_CHECK_EVERY = 10.0
_ANSWER_WITHIN = 10.0
_FIRST_BACK_OFF = 0.25
_LONGEST_BACK_OFF = 30.0
_LONGEST_REMOTE_BACK_OFF = 2.0
_STABLE_AFTER = 30.0


class Supervisor:
    def __init__(
        self,
        stage: StageHandle,
        scratch: Path,
        claims: str | None,
        budget: MemoryBudget,
        changed: Callable[[], Awaitable[None]],
    ) -> None:
        """A stage that runs elsewhere is only watched. `claims` is as in `Launch`."""
        self.stage, self._scratch, self._claims, self._changed = stage, scratch, claims, changed
        self._budget, self.restarts = budget, 0
        self.phases: dict[str, float] = {}
        """When each phase of its latest start ended, on the monotonic clock."""

    async def status(self, queued: int) -> StageStatus:
        stage = self.stage
        status = StageStatus(
            name=stage.name,
            kind=stage.info.kind,
            model=stage.info.model,
            state="draining" if stage.retired else stage.state,
            pid=stage.pid,
            cpus=stage.cpus,
            background=demand_of(stage.plan).background,
            memory_bytes=0,
            active=stage.users,
            queued=queued,
            load=stage.load,
            restarts=self.restarts,
            replicas=stage.replicas if stage.state == "ready" else 0,
        )
        if not status.pid:
            return status
        memory = await asyncio.to_thread(process.resident_bytes, status.pid)
        return replace(status, memory_bytes=memory)

    async def describe(self) -> None:
        """Learn its voices and languages from its files, if its plugin can tell without loading."""
        stage = self.stage
        try:
            async with asyncio.timeout(_ANSWER_WITHIN):
                description = await asyncio.to_thread(stage.plan.describe)
        except Exception as error:  # it will describe itself once it is loaded
            log.warning("stage %r cannot be described: %s", stage.name, explain_in_full(error))
            return
        if description:
            stage.info, stage.described = replace(stage.info, description=description), True

    async def started(self) -> None:
        """Wait for its first start. Raises if that fails, which no retry would mend."""
        stage = self.stage
        await stage.until(lambda: stage.state != "starting")
        if stage.state == "failed":
            raise Unavailable(f"stage {stage.name!r} failed to start: {stage.trouble}")

    async def run(self) -> None:
        """Returns once the stage is retired and idle. It may be run again."""
        stage = self.stage
        while stage.needed:
            try:
                await first_of(self._keep_in_service(), self._unload_when_retired())
            finally:
                stage.become("unloaded")
                self._budget.release(stage)
                await stage.connection.close()

    async def _unload_when_retired(self) -> None:
        """From then on, no request is sent to the process that is about to be killed."""
        await self.stage.until(lambda: not self.stage.needed)
        self.stage.become("unloaded")

    async def _keep_in_service(self) -> None:
        stage, back_off = self.stage, _FIRST_BACK_OFF
        while True:
            if stage.state == "unloaded":
                await stage.until(lambda: stage.users)
                await self._become("loading")
            began = time.monotonic()
            cause = await (self._host(stage.placement) if stage.placement else self._watch())
            if stage.state == "unloaded":
                log.info("stage %r is unloaded, as it %s", stage.name, cause)
                continue
            if stage.placement and stage.state == "starting":
                stage.become("failed", cause)
                await asyncio.Future()
            if stage.plan.on_demand:  # it is started again only if it is asked for again
                log.warning("stage %r: %s", stage.name, cause)
                stage.fail_to_load(cause)
                await asyncio.sleep(_FIRST_BACK_OFF)
                continue
            if time.monotonic() - began > _STABLE_AFTER:
                back_off = _FIRST_BACK_OFF
            log.warning("stage %r: %s; trying again in %g s", stage.name, cause, back_off)
            self.restarts += bool(stage.placement)
            await self._become("restarting" if stage.placement else "unreachable", cause)
            await asyncio.sleep(back_off)
            longest = _LONGEST_BACK_OFF if stage.placement else _LONGEST_REMOTE_BACK_OFF
            back_off = min(2 * back_off, longest)

    async def _become(self, state: State, trouble: str = "") -> None:
        self.stage.become(state, trouble)
        await self._changed()

    async def _host(self, placement: Placement) -> str:
        """One life of the stage's process. Gives the cause of its end."""
        plan, address = self.stage.plan, self.stage.connection.address
        command = process.stage_command(plan, placement, address, self._claims, supervised=True)
        try:
            await self._budget.reserve(self.stage)
            async with process.running(command, self._scratch) as running:
                self.stage.pid = running.child.pid
                self.phases = await running.loaded(plan.config.load_timeout)
                await self._budget.loaded(self.stage)
                endings = (
                    running.next_line(),
                    self._watch(),
                    self._unload_when_idle(),
                    self._evicted(),
                )
                return await first_of(*endings)
        except (Unavailable, OSError) as error:  # the second: no room for its folder or process
            return str(error)
        finally:
            self.stage.pid = None
            self._budget.release(self.stage)

    async def _watch(self) -> str:
        """Returns once the stage does not answer."""
        stage = self.stage
        try:
            while True:
                await self._check_health()
                await self._changed()
                if stage.plan.on_demand:
                    await self._budget.trim()
                await first_of(asyncio.sleep(_CHECK_EVERY), self._call_lost())
        except Unavailable as error:
            if not stage.placement and not stage.users:
                # gRPC waits ever longer to look a name up again, and a new channel does it at once.
                await stage.connection.close()
            return str(error)

    async def _check_health(self) -> None:
        stage = self.stage
        calls = 1 if stage.placement else 2 * stage.replicas + 1  # enough to meet any new replica
        starting = stage.state not in ("ready", "unloaded")
        first, *others = await self._replicas(calls, starting)
        if starting or not stage.placement:  # our own never changes its answer, but see `describe`
            stage.info, stage.described = codec.unpack_info(first.stage), True
        stage.replicas = 1 + len(others)
        if not stage.placement:
            stage.machine, stage.cpus = first.machine, () if others else tuple(first.cpus)
        if starting:
            stage.last_used = time.monotonic()
            stage.become("ready")

    async def _replicas(self, calls: int, starting: bool) -> list[DescribeStageResponse]:
        """A background stage is asked again for as long as it is only waiting for a core."""
        stage = self.stage
        ask = partial(stage.connection.replicas, calls, _ANSWER_WITHIN, starting)
        if not (stage.placement and stage.placement.background and (pid := stage.pid)):
            return await ask()
        while True:
            before = await asyncio.to_thread(Scheduling.of, pid)
            try:
                return await ask()
            except Unavailable:
                if not (await asyncio.to_thread(Scheduling.of, pid)).starved_since(before):
                    raise

    async def _call_lost(self) -> None:
        """Of a stage that runs elsewhere, a lost call is the first sign of its end."""
        stage, known = self.stage, self.stage.lost_calls
        await stage.until(lambda: stage.lost_calls > known and not stage.placement)

    async def _evicted(self) -> str:
        await self.stage.until(lambda: self.stage.state == "unloaded")
        return "was idle, and its memory is needed"

    async def _unload_when_idle(self) -> str:
        """A request that comes after this has returned waits for the next process."""
        stage, after = self.stage, self.stage.plan.config.unload_after
        while True:
            await stage.until(lambda: after and stage.state == "ready" and not stage.users)
            if (left := stage.last_used + (after or 0) - time.monotonic()) <= 0:
                stage.become("unloaded")
                return "was idle"
            await asyncio.sleep(left)
