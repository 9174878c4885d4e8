"""Start a config for measuring, and note what that took."""

import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from corestage.client import Client
from corestage.deployment.blueprint import Blueprint
from corestage.deployment.config import Config
from corestage.stack.private import private_stack
from corestage.stack.stack import Stack


@dataclass(frozen=True)
class Deployment:
    client: Client
    stack: Stack
    init: dict[str, Any]

    def peak_rss_bytes(self) -> int:
        stages = self.stack.router.stages.values()
        return peak_rss_bytes([os.getpid(), *(stage.pid for stage in stages if stage.pid)])


def peak_rss_bytes(pids: Iterable[int]) -> int:
    """The sum of each process's own peak."""
    statuses = "".join(Path(f"/proc/{pid}/status").read_text() for pid in pids)
    return 1024 * sum(map(int, re.findall(r"VmHWM:\s*(\d+)", statuses)))


@contextmanager
def deploy(config: Config) -> Iterator[Deployment]:
    blueprint = Blueprint.of(config)
    blueprint.pull()
    began = time.monotonic()
    with private_stack(blueprint) as stack, Client(stack.address) as client:
        timeline = [
            {"stage": supervisor.stage.name, "phase": phase, "end_s": end - began}
            for supervisor in stack.supervisors.current.values()
            for phase, end in supervisor.phases.items()
        ]
        yield Deployment(
            client, stack, {"init_s": time.monotonic() - began, "init_timeline": timeline}
        )
