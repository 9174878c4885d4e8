"""Tell a background stage that is kept from its cores from one that has frozen.

Its compute thread runs only when a core is idle. If that thread loses its core while it holds
Python's lock, nothing else in the process can run, and health checks go unanswered.
"""

import os
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil


@dataclass(frozen=True)
class Scheduling:
    """How a process has fared so far, in seconds."""

    at: float
    ran: float
    waited: float
    """For a core, by its background threads. A wait is counted only once it is over."""
    waiting: bool

    @classmethod
    def of(cls, pid: int) -> "Scheduling":
        ran, waited, waiting = 0.0, 0.0, False
        with suppress(OSError, psutil.Error):  # it, or one of its threads, has just ended
            ran = sum(psutil.Process(pid).cpu_times()[:2])
            for task in Path(f"/proc/{pid}/task").iterdir():
                if os.sched_getscheduler(thread := int(task.name)) == os.SCHED_IDLE:
                    waiting |= psutil.Process(thread).status() == psutil.STATUS_RUNNING
                    waited += int((task / "schedstat").read_text().split()[1]) / 1e9
        return cls(time.monotonic(), ran, waited, waiting)

    def starved_since(self, before: "Scheduling") -> bool:
        """One that had a core for most of the time is not starved, whatever it did with it."""
        half = (self.at - before.at) / 2
        kept_waiting = self.waiting or self.waited - before.waited > half
        return kept_waiting and self.ran - before.ran < half
