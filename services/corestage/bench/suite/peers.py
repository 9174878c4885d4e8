"""The peers in `tests/support/peers`, each as a process in their own environment."""

import json
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from corestage.bench.suite.measuring import THREADS
from corestage.bench.suite.places import ROOT, program


@contextmanager
def peer_process(module: str, **setup: Any) -> Iterator[Callable[..., Any]]:
    """Gives a function that sends its keywords as a request, and returns the reply."""
    command = [str(program("peers")), "-m", f"tests.support.peers.{module}"]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, cwd=ROOT) as process:

        def ask(**request: Any) -> Any:
            print(json.dumps(request, default=str), file=process.stdin, flush=True)
            if not (process.stdout and (reply := process.stdout.readline())):
                raise subprocess.CalledProcessError(process.wait(), command)
            return json.loads(reply)

        ask(**{"threads": THREADS} | setup)
        yield ask


def peer_versions(*packages: str) -> dict[str, str]:
    command = [str(program("peers")), "-m", "pip", "list", "--format=json"]
    listed = json.loads(subprocess.check_output(command))
    versions = {package["name"].replace("_", "-"): package["version"] for package in listed}
    return {name: versions[name] for name in packages}
