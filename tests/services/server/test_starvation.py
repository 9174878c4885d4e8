import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

from corestage.server.starvation import Scheduling
from tests.support.servers import wait_for


@contextmanager
def spinning(policy):
    with subprocess.Popen([sys.executable, "-S", "-c", "while True: pass"]) as process:
        try:
            os.sched_setaffinity(process.pid, [min(os.sched_getaffinity(0))])
            os.sched_setscheduler(process.pid, policy, os.sched_param(0))
            yield process
        finally:
            process.kill()


def starved(process):
    before = Scheduling.of(process.pid)
    time.sleep(0.1)
    return Scheduling.of(process.pid).starved_since(before)


def test_a_background_process_is_starved_beside_a_busy_one_but_not_once_it_is_stopped():
    with spinning(os.SCHED_IDLE) as background:
        with spinning(os.SCHED_OTHER) as other:
            wait_for(lambda: starved(background))
            assert not starved(other)
        background.send_signal(signal.SIGSTOP)
        wait_for(lambda: not starved(background))


def test_one_that_had_its_core_is_not_starved():
    before = Scheduling(at=0, ran=0, waited=0, waiting=True)
    assert not Scheduling(at=10, ran=9, waited=1, waiting=True).starved_since(before)
    assert Scheduling(at=10, ran=1, waited=9, waiting=False).starved_since(before)
