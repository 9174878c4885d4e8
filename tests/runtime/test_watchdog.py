import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import pytest

from corestage_runtime.machine.watchdog import Watchdog
from tests.support.servers import wait_for

TIMEOUT = 0.2  # seconds
SPIN, SLEEP = "while True: pass", "time.sleep(600)"
ONE_CORE = "os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])"


@pytest.fixture
def start():
    """Runs lines of Python, and gives their pid once all but the last have run."""
    started = []

    def start(*lines):
        imports = "import os, subprocess, sys, threading, time"
        code = "\n".join([imports, *lines[:-1], "print(flush=True)", lines[-1]])
        how = {"stdout": subprocess.PIPE, "process_group": 0}
        started.append(process := subprocess.Popen([sys.executable, "-c", code], **how))
        assert process.stdout.readline()
        return process.pid

    yield start
    for process in started:
        with process, suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def never_fires(pids, each_time=lambda watchdog: None):
    watchdog, end = Watchdog(pids, TIMEOUT), time.monotonic() + 3 * TIMEOUT
    while time.monotonic() < end:
        if watchdog.poll():
            return False
        each_time(watchdog)
        time.sleep(0.01)
    return True


def test_processes_that_all_wait_are_frozen_though_a_timer_ticks(start):
    pids = {"one": start(SLEEP), "two": start("while True: time.sleep(0.1)")}
    found = wait_for(Watchdog(pids, TIMEOUT).poll)
    assert found == "one and two made no progress for step_timeout (0.2 s)"


def test_a_stopped_process_is_named_while_another_spins(start):
    pids = {"one": start(SPIN), "two": start(SPIN)}
    os.kill(pids["two"], signal.SIGSTOP)
    assert wait_for(Watchdog(pids, TIMEOUT).poll) == "two was stopped for step_timeout (0.2 s)"


@pytest.mark.parametrize(
    "work",
    [
        SPIN,
        f"threading.Thread(target=exec, args=[{SPIN!r}]).start(); {SLEEP}",
        f"subprocess.run([sys.executable, '-c', {SPIN!r}])",
    ],
    ids=["itself", "in a thread", "in a child"],
)
def test_one_that_computes_in_silence_is_not_frozen_nor_is_one_that_waits_for_it(start, work):
    assert never_fires({"one": start(work), "two": start(SLEEP)})


def test_one_that_is_kept_from_its_core_is_not_frozen(start):
    starved = start(ONE_CORE, SPIN)
    start(ONE_CORE, SPIN)
    os.sched_setscheduler(starved, os.SCHED_IDLE, os.sched_param(0))
    assert never_fires({"one": starved})


def test_a_reset_starts_the_clock_again(start):
    assert never_fires({"one": start(SLEEP)}, Watchdog.reset)
