"""Tell a frozen child process from a slow one.

Silence proves nothing: one operation can take minutes, and a background stage can be kept from its
cores for longer. So the kernel is asked what the processes are doing.
"""

import os
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

import psutil

_LONGEST_INTERVAL = 1.0  # seconds between samples
_BUSY = 0.05  # of a core; an idle server's timers take less
_STOPPED = (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)


@dataclass(frozen=True)
class _Sample:
    """Of a process and its descendants, such as a compiler."""

    cpu_seconds: float
    read_bytes: int
    runnable: bool
    """A thread has a core, or waits for one."""
    stopped: bool


class Watchdog:
    """Processes that work together are frozen when, for `timeout` seconds, one has been stopped or
    none has computed or read from disk. Time spent waiting for a core does not count."""

    def __init__(self, pids: Mapping[str, int], timeout: float) -> None:
        """`pids` gives each process by the name that an error should call it."""
        self._pids, self._timeout = pids, timeout
        self._interval = min(_LONGEST_INTERVAL, timeout / 10)
        self.reset()

    def reset(self) -> None:
        """Start the clocks again, as work has just been asked for or delivered."""
        self._sampled_at = time.monotonic()
        self._samples: dict[str, _Sample] = {}
        self._idle_seconds = 0.0
        self._stopped_seconds = dict.fromkeys(self._pids, 0.0)

    def poll(self) -> str:
        """Call it often while work is awaited. Gives what has frozen, or else an empty string."""
        if time.monotonic() >= self._sampled_at + self._interval:
            self._advance()
        limit = f"step_timeout ({self._timeout:g} s)"
        for name, seconds in self._stopped_seconds.items():
            if seconds >= self._timeout:  # the others may be spinning as they wait for it
                return f"{name} was stopped for {limit}"
        # One that is stopped will soon be named, which says more.
        if self._idle_seconds >= self._timeout and not any(self._stopped_seconds.values()):
            return f"{' and '.join(self._pids)} made no progress for {limit}"
        return ""

    def _advance(self) -> None:
        now = time.monotonic()
        # If we were held up ourselves, one sample does not speak for all that time.
        elapsed = min(now - self._sampled_at, 2 * _LONGEST_INTERVAL, self._timeout / 2)
        samples = {name: _sample(pid) for name, pid in self._pids.items()}
        worked = False
        for name, before in self._samples.items():
            after = samples[name]
            computed = after.cpu_seconds - before.cpu_seconds > _BUSY * elapsed
            worked |= computed or after.read_bytes > before.read_bytes
            if before.stopped and after.stopped:
                self._stopped_seconds[name] += elapsed
            else:
                self._stopped_seconds[name] = 0
        if worked:
            self._idle_seconds = 0
        elif not any(sample.runnable for sample in samples.values()):
            self._idle_seconds += elapsed
        self._samples, self._sampled_at = samples, now


def _sample(pid: int) -> _Sample:
    processes: list[psutil.Process] = []
    with suppress(psutil.Error):  # here and below, it has just ended
        processes.append(psutil.Process(pid))
        processes += processes[0].children(recursive=True)
    cpu_seconds, read_bytes, states = 0.0, 0, set()
    for process in processes:
        with suppress(psutil.Error, OSError):
            times = process.cpu_times()
            cpu_seconds += times.user + times.system + times.children_user + times.children_system
            for thread in os.listdir(f"/proc/{process.pid}/task"):
                states.add(psutil.Process(int(thread)).status())
            if hasattr(process, "io_counters"):  # not every kernel keeps them
                read_bytes += process.io_counters().read_bytes
    runnable, stopped = psutil.STATUS_RUNNING in states, not states.isdisjoint(_STOPPED)
    return _Sample(cpu_seconds, read_bytes, runnable, stopped)
