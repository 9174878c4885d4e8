"""A stage's process, from its command line to its end."""

import asyncio
import json
import os
import shutil
import signal
import socket
import subprocess
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

import psutil

from corestage.deployment.blueprint import StagePlan
from corestage.host.launch import Launch
from corestage.host.load_timeout import enforce_load_timeout
from corestage.server.exits import explain_exit, out_of_memory_kills
from corestage.server.placement import Placement
from corestage.wire.tasks import despite_cancellation, in_background
from corestage_runtime.machine.child import Pinning, module_command
from corestage_stages import Unavailable


def stage_command(
    plan: StagePlan, placement: Placement, address: str, claims: str | None, supervised: bool
) -> list[str]:
    """`claims` and `supervised` are as in `Launch`."""
    config, security = plan.config, plan.server.security_at(address)
    launch = Launch(
        name=plan.name,
        plugin=plan.plugin.name,
        kind=plan.type.kind,
        model=config.model,
        precision=plan.info.precision,
        options=config.options,
        settings=config.settings,
        step_timeout=config.step_timeout,
        load_timeout=config.load_timeout,
        address=address,
        threads=placement.threads,
        shares_cores=placement.shared,
        background=placement.background,
        supervised=supervised,
        claims=claims,
        security=asdict(security) if security else None,
        drain_seconds=plan.server.drain_seconds,
        log_format=plan.server.log_format if plan.logs_requests else "",
    )
    return module_command(
        "corestage.host",
        json.dumps(asdict(launch)),
        pinning=Pinning(placement.cpus, placement.threads, placement.memory_node),
        python=config.python,
        in_place=not supervised,
    )


@dataclass(frozen=True)
class StageProcess:
    """It prints one line when it is ready, and one with the cause if it fails."""

    child: subprocess.Popen[bytes]
    report: asyncio.StreamReader
    earlier_kills: int = field(default_factory=out_of_memory_kills)

    async def loaded(self, load_timeout: float) -> dict[str, float]:
        """When each phase of its start ended. Raises `Unavailable` if it fails or hangs."""
        async with in_background(enforce_load_timeout(self.child.pid, load_timeout)):
            line = await self.next_line()
        if not line.startswith("ready {"):
            raise Unavailable(line)
        return dict(json.loads(line.removeprefix("ready")))

    async def next_line(self) -> str:
        """Or how it ended, if it ended without one."""
        if line := (await self.report.readline()).decode().strip():
            return line
        code = await self.kill()
        return explain_exit(code, out_of_memory_kills() > self.earlier_kills)

    async def kill(self) -> int:
        """With all that it has started."""
        with suppress(ProcessLookupError):
            os.killpg(self.child.pid, signal.SIGKILL)
        return await asyncio.to_thread(self.child.wait)

    async def clear_away(self, scratch: Path) -> None:
        await self.kill()
        await asyncio.to_thread(shutil.rmtree, scratch, ignore_errors=True)


@asynccontextmanager
async def running(command: list[str], scratch: Path) -> AsyncIterator[StageProcess]:
    """A stage's process and its folder for temporary files, for the length of the block."""
    # Not a pipe, which uvloop closes twice. By then its number may be another thread's file.
    ours, theirs = socket.socketpair()
    with theirs:
        report, writer = await asyncio.open_unix_connection(sock=ours)  # which now owns it
        with closing(writer):
            process = StageProcess(_spawn(command, scratch, theirs), report)
            theirs.close()
            try:
                yield process
            finally:
                await despite_cancellation(process.clear_away(scratch))


def _spawn(command: list[str], scratch: Path, report: socket.socket) -> subprocess.Popen[bytes]:
    """uvloop's own way cannot set a process group."""
    os.makedirs(scratch, 0o700, exist_ok=True)
    return subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=report.fileno(),
        # Its own group keeps Ctrl-C for us. A new session would also give it a scheduler group of
        # its own, and priorities do not cross those.
        process_group=0,
        env=os.environ | {"TMPDIR": str(scratch)},
    )


def resident_bytes(pid: int) -> int:
    """With that of its children. It reads all of /proc, so keep it off the event loop."""
    total = 0
    with suppress(psutil.Error):  # it has just ended
        for process in ((parent := psutil.Process(pid)), *parent.children(recursive=True)):
            total += process.memory_info().rss
    return total
