"""The launcher, with small programs as its children."""

import json
import os
import signal
import subprocess
import sys

import psutil
import pytest

from corestage_runtime.machine.child import Pinning, describe_exit, module_command

REPORTER = """
import json, os, sys
cpus, threads = list(os.sched_getaffinity(0)), os.environ["OMP_NUM_THREADS"]
print(json.dumps([__name__, sys.argv[1:], cpus, threads]))
"""
SLEEPER = """
import os, signal, sys, time
signal.signal(signal.SIGTERM, lambda *_: sys.exit(print("terminated")))
print(os.getpid(), flush=True)
time.sleep(600)
"""
PARENT = """
import subprocess, sys
from corestage_runtime.machine.child import module_command, program_command
subprocess.run({})
"""


@pytest.fixture(autouse=True)
def modules(tmp_path, monkeypatch):
    (tmp_path / "reporter.py").write_text(REPORTER)
    (tmp_path / "sleeper.py").write_text(SLEEPER)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))


def test_a_module_is_pinned_before_it_runs_and_gets_its_arguments():
    cpu = max(os.sched_getaffinity(0))
    command = module_command("reporter", "a b", "-m", pinning=Pinning([cpu], threads=7))
    assert json.loads(subprocess.check_output(command)) == ["__main__", ["a b", "-m"], [cpu], "7"]


@pytest.mark.parametrize(
    ("command", "last_output"),
    [
        ("module_command('sleeper')", ""),
        ("program_command(sys.executable, '-m', 'sleeper')", "terminated\n"),
    ],
    ids=["a module is killed", "a program may end its own children"],
)
def test_a_child_ends_when_its_parent_is_killed(command, last_output):
    launcher = [sys.executable, "-c", PARENT.format(command)]
    with subprocess.Popen(launcher, stdout=subprocess.PIPE, text=True) as parent:
        assert psutil.Process(int(parent.stdout.readline())).ppid() == parent.pid
        parent.kill()
        assert parent.communicate(timeout=60)[0] == last_output  # the child holds the pipe open


def test_a_child_whose_parent_has_already_gone_runs_nothing(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(os, "getpid", os.getppid)
        command = module_command("reporter")
    result = subprocess.run(command, capture_output=True)
    assert (result.returncode, result.stdout, result.stderr) == (1, b"", b"")


def test_an_exit_is_described_by_its_code_or_its_signal():
    assert (describe_exit(3), describe_exit(-signal.SIGKILL)) == ("exited with 3", "killed")
