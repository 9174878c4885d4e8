"""Keep one stage in service: start its process, watch it, and start it again when it dies."""

import asyncio
import json
import logging
import os
import signal
import tempfile
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

import psutil

from corestage.records.info import StageStatus
from corestage.server.link import Link, State
from corestage.server.placement import Placement, demand_of
from corestage.server.process import stage_command
from corestage.wire.tasks import first_of
from corestage_stages import Unavailable

log = logging.getLogger(__name__)

# All in seconds.
_CHECK_EVERY = 10.0
_ANSWER_WITHIN = 10.0
_FIRST_BACK_OFF = 0.25
_LONGEST_BACK_OFF = 30.0
_LOOK_AGAIN = 2.0  # for a stage that runs elsewhere
_STABLE_AFTER = 30.0


class Supervisor:
    def __init__(
        self, link: Link, claims: str | None, changed: Callable[[], Awaitable[None]]
    ) -> None:
        """A stage that runs elsewhere is only watched. `claims` is as in `Launch`."""
        self.link, self._claims, self._changed = link, claims, changed
        self.restarts = 0
        self.pid: int | None = None
        self.phases: dict[str, float] = {}
        """When each phase of its latest start ended, on the monotonic clock."""

    def status(self, queued: int) -> StageStatus:
        link = self.link
        return StageStatus(
            name=link.plan.name,
            kind=link.info.kind,
            model=link.info.model,
            state=link.state,
            pid=self.pid,
            cpus=link.cpus,
            background=demand_of(link.plan).background,
            memory_bytes=_resident_bytes(self.pid) if self.pid else 0,
            active=link.users,
            queued=queued,
            load=link.load,
            restarts=self.restarts,
            replicas=link.replicas if link.state == "ready" else 0,
        )

    async def run(self) -> None:
        """Runs until cancelled. Raises only if the first start fails, which no retry would mend."""
        link, name, back_off = self.link, self.link.plan.name, _FIRST_BACK_OFF
        while True:
            if link.state == "unloaded":
                await link.until(lambda: link.users)
                await self._become("loading")
            began = time.monotonic()
            cause = await (self._live(link.placement) if link.placement else self._follow())
            if link.state == "unloaded":
                log.info("stage %r is idle, and has been unloaded", name)
                continue
            if link.placement and link.state == "starting":
                raise Unavailable(f"stage {name!r} failed to start: {cause}")
            if time.monotonic() - began > _STABLE_AFTER:
                back_off = _FIRST_BACK_OFF
            log.warning("stage %r: %s; trying again in %g s", name, cause, back_off)
            self.restarts += bool(link.placement)
            await self._become("restarting" if link.placement else "unreachable", cause)
            await asyncio.sleep(back_off)
            back_off = min(2 * back_off, _LONGEST_BACK_OFF if link.placement else _LOOK_AGAIN)

    async def _become(self, state: State, trouble: str = "") -> None:
        self.link.become(state, trouble)
        await self._changed()

    async def _live(self, placement: Placement) -> str:
        """One life of the stage's process. Gives the cause of its end."""
        try:
            with tempfile.TemporaryDirectory(prefix="stage-", ignore_cleanup_errors=True) as folder:
                return await self._live_in(folder, placement)
        except OSError as error:  # no room for its folder or its process
            return str(error)

    async def _live_in(self, scratch: str, placement: Placement) -> str:
        process = await asyncio.create_subprocess_exec(
            *stage_command(self.link.plan, placement, self.link.address, self._claims, True),
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            # Its own group keeps Ctrl-C for us. A new session would also give it a scheduler
            # group of its own, and priorities do not cross those.
            process_group=0,
            env=os.environ | {"TMPDIR": scratch},
        )
        self.pid = process.pid

        async def next_report() -> str:
            assert process.stdout
            return (await process.stdout.readline()).decode().strip()

        try:
            if (cause := await next_report()).startswith("ready {"):
                self.phases = json.loads(cause.removeprefix("ready"))
                cause = await first_of(next_report(), self._follow(), self._unload_when_idle())
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            code = await process.wait()
            self.pid = None
        return cause or (
            f"exited with {code}" if code >= 0 else f"{signal.strsignal(-code)}".lower()
        )

    async def _follow(self) -> str:
        """Returns once the stage does not answer."""
        while not (trouble := await self.link.survey(_ANSWER_WITHIN)):
            await self._changed()
            await first_of(asyncio.sleep(_CHECK_EVERY), self._suspect())
        return trouble

    async def _suspect(self) -> None:
        """Of a stage that runs elsewhere, a lost call is the first sign of its end."""
        link, known = self.link, self.link.losses
        await link.until(lambda: link.losses > known and not link.placement)

    async def _unload_when_idle(self) -> str:
        """A request that comes after this has returned waits for the next process."""
        link, after = self.link, self.link.plan.config.unload_after
        while True:
            await link.until(lambda: after and link.state == "ready" and not link.users)
            if (left := link.last_used + (after or 0) - time.monotonic()) <= 0:
                link.become("unloaded")
                return "idle"
            await asyncio.sleep(left)


def _resident_bytes(pid: int) -> int:
    total = 0
    with suppress(psutil.Error):  # it has just ended
        for process in ((parent := psutil.Process(pid)), *parent.children(recursive=True)):
            total += process.memory_info().rss
    return total
