"""Keep one stage in service: start its process, watch it, and start it again when it dies."""

import asyncio
import json
import logging
import os
import signal
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from corestage.orchestrator.link import Link
from corestage.placement.planner import Placement
from corestage.wire.duplex import stop
from corestage_stages import Unavailable

log = logging.getLogger(__name__)

# All in seconds.
_CHECK_EVERY = 10.0
_ANSWER_WITHIN = 10.0
_FIRST_BACK_OFF = 0.25
_LONGEST_BACK_OFF = 30.0
_STABLE_AFTER = 30.0


class Supervisor:
    def __init__(
        self, link: Link, placement: Placement | None, changed: Callable[[], Awaitable[None]]
    ) -> None:
        """A stage without a placement runs elsewhere, and is only watched."""
        self.link, self.placement, self._changed = link, placement, changed
        self.pid: int | None = None
        self.phases: dict[str, float] = {}
        """When each phase of its latest start ended, on the monotonic clock."""
        self._was_ready = False

    async def run(self) -> None:
        """Runs until cancelled. Raises only if the first start fails, which no retry would mend."""
        name, back_off = self.link.plan.name, _FIRST_BACK_OFF
        while True:
            began = time.monotonic()
            cause = await (self._live(self.placement) if self.placement else self._follow())
            if self.placement and not self._was_ready:
                raise Unavailable(f"stage {name!r} failed to start: {cause}")
            if time.monotonic() - began > _STABLE_AFTER:
                back_off = _FIRST_BACK_OFF
            log.warning("stage %r: %s; trying again in %g s", name, cause, back_off)
            self.link.state = "restarting" if self.placement else "unreachable"
            await self._changed()
            await asyncio.sleep(back_off)
            back_off = min(2 * back_off, _LONGEST_BACK_OFF)

    async def _live(self, placement: Placement) -> str:
        """One life of the stage's process. Gives the cause of its end."""
        process = await asyncio.create_subprocess_exec(
            *self.link.plan.launch(placement, self.link.address, os.getpid()).command(),
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            # Its own group keeps Ctrl-C for us. A new session would also give it a scheduler
            # group of its own, and priorities do not cross those.
            process_group=0,
        )
        self.pid = process.pid

        async def next_report() -> str:
            assert process.stdout
            return (await process.stdout.readline()).decode().strip()

        try:
            if (cause := await next_report()).startswith("ready {"):
                self.phases = json.loads(cause.removeprefix("ready"))
                tasks = [asyncio.create_task(next_report()), asyncio.create_task(self._follow())]
                try:
                    cause = await next(asyncio.as_completed(tasks))
                finally:
                    await stop(*tasks)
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
        if await self.link.connect(_ANSWER_WITHIN):
            self._was_ready = True
            await self._changed()
            while await self.link.healthy(_ANSWER_WITHIN):  # noqa: ASYNC110
                await asyncio.sleep(_CHECK_EVERY)
        return "no answer to health checks"
