"""The one way in which a child process is started: a stage, a rank or an engine.

`module_command` and `program_command` give a command line that runs this file first. It ties the
child's life to ours and pins it, and only then runs what was asked for. Threads inherit their
cores, so nothing but the standard library may be imported at the top of this file.
"""

import json
import os
import runpy
import signal
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import Any

# Another Python takes these from us, so that both ends of the wire are of one version.
_IMPOSED = ("corestage", "corestage_stages")
# If it has built-in plugins of its own, it keeps the runtime that they were built with.
_OFFERED = ("corestage_runtime",)


@dataclass(frozen=True)
class Pinning:
    """Where a child process computes, and with how many threads."""

    cpus: Sequence[int]
    threads: int
    memory_node: int | None = None


def module_command(
    module: str,
    *arguments: str,
    pinning: Pinning | None = None,
    python: str | None = None,
    in_place: bool = False,
) -> list[str]:
    """Runs one of our modules, which is killed when the thread that starts it ends.

    Another `python` is lent our packages, and nothing else of our environment. A command that is
    `in_place` is for `os.execv`: it replaces this process, and has no parent to follow.
    """
    setup = {
        "parent": None if in_place else os.getpid(),
        "pinning": pinning and asdict(pinning),
        "packages": _package_folders() if python else {},
    }
    return [python or sys.executable, "-P", __file__, json.dumps(setup), "-m", module, *arguments]


def program_command(program: str, *arguments: str) -> list[str]:
    """Runs any program on our cores. When we end it gets SIGTERM, to end its own children."""
    setup = {"parent": os.getpid()}
    return [sys.executable, "-P", __file__, json.dumps(setup), program, *arguments]


def describe_exit(code: int) -> str:
    """How a child ended, from its return code: "exited with 3", or "killed"."""
    return f"exited with {code}" if code >= 0 else str(signal.strsignal(-code)).lower()


def _package_folders() -> dict[str, str]:
    specs = filter(None, map(find_spec, (*_IMPOSED, *_OFFERED)))
    return {spec.name: str(Path(spec.origin or "").parents[1]) for spec in specs}


@dataclass(frozen=True)
class _PackageFinder:
    folders: Mapping[str, str]

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [self.folders[name]]) if name in self.folders else None


def _run(setup: Mapping[str, Any], target: list[str]) -> None:
    if folders := setup.get("packages"):
        sys.meta_path.insert(0, _PackageFinder({name: folders[name] for name in _IMPOSED}))
        sys.meta_path.append(_PackageFinder(folders))
    from corestage_runtime.machine import pinning

    is_module = target[0] == "-m"
    if parent := setup["parent"]:
        pinning.die_with_parent(parent, signal.SIGKILL if is_module else signal.SIGTERM)
    if setup.get("pinning"):
        pinning.pin(**setup["pinning"])
    if not is_module:
        os.execv(target[0], target)
    sys.argv = target[1:]
    runpy.run_module(target[1], run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    _run(json.loads(sys.argv[1]), sys.argv[2:])
