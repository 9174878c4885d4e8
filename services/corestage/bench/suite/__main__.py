"""Run every benchmark, or those named, and write the page.

python -m corestage.bench.suite [NAME...]
"""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from corestage.bench.suite import page
from corestage.bench.suite.needs import BENCHMARKS, missing
from corestage.bench.suite.places import BUILD, ROOT
from corestage.bench.suite.report import RUN_VARIABLE, now

_VARIABLES = {"vae": {"THP_MEM_ALLOC_ENABLE": "1"}}  # as in our ranks
_LAST_LINES = 15


def run(commands: Mapping[str, Sequence[str]], logs: Path) -> list[str]:
    """One after another, each with a log of its own. Gives the names of those that failed."""
    logs.mkdir(parents=True, exist_ok=True)
    failed, began, shared = [], time.monotonic(), os.environ | {RUN_VARIABLE: now()}
    for name, command in commands.items():
        print(f"{name:<22}", end="", flush=True)
        start, variables = time.monotonic(), shared | _VARIABLES.get(name, {})
        with (path := logs / f"{name}.log").open("w") as log:
            ended = subprocess.run(command, cwd=ROOT, env=variables, stdout=log, stderr=log)
        print(f"{(time.monotonic() - start) / 60:5.1f} minutes", flush=True)
        if ended.returncode:
            failed.append(name)
            last = path.read_text(errors="replace").splitlines()[-_LAST_LINES:]
            print(f"It failed. {path} ends:", *last, sep="\n    ", flush=True)
    print(f"{'In all':<22}{(time.monotonic() - began) / 60:5.1f} minutes")
    return failed


def main() -> None:
    parser = argparse.ArgumentParser("python -m corestage.bench.suite")
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    parser.add_argument("--check", action="store_true", help="only say what they lack")
    given = parser.parse_args()
    if unknown := [name for name in given.names if name not in BENCHMARKS]:
        parser.error(f"no benchmark {', '.join(unknown)}; there are {', '.join(BENCHMARKS)}")
    names = given.names or list(BENCHMARKS)
    if problems := missing(names):
        sys.exit("\n".join(["Nothing was run.", *problems]))
    if given.check:
        return
    commands = {name: [sys.executable, "-m", f"corestage.bench.suite.{name}"] for name in names}
    failed = run(commands, BUILD / "bench-logs")
    page.main()
    if failed:
        sys.exit(f"These failed, and keep their earlier results: {' '.join(failed)}")


if __name__ == "__main__":
    main()
