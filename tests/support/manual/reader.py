"""Type a page's commands into bash, as its reader would."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.support.hub import loopback_hub
from tests.support.manual.published import publish_models
from tests.support.servers import answers, free_port, wait_for

HERE = Path(__file__).parent
_SERVER = re.compile(r"(\w+=\S+ )*corestage (serve|stage)\b")


@dataclass
class Reader:
    variables: dict
    addresses: dict
    """What stands for each address that the pages show."""

    def local(self, text):
        return re.sub(
            "|".join(map(re.escape, self.addresses)), lambda m: self.addresses[m[0]], text
        )

    def run(self, script, folder):
        """Gives what it prints."""
        # Without -e, `a && b` would pass when `a` fails.
        checked = "".join(f"{{ {command}\n}} || exit\n" for command in script)
        command = ["bash", "-o", "pipefail", "-c", self.local(checked)]
        how = {"cwd": folder, "env": self.variables, "stdin": subprocess.DEVNULL, "text": True}
        return subprocess.check_output(command, **how)

    @contextmanager
    def in_another_terminal(self, command, folder):
        """Runs a server or a lone stage, and waits until it is ready."""
        listens = re.search(r"--listen (\S+)", command)
        address = self.local(listens[1] if listens else "127.0.0.1:50051")
        how = {"cwd": folder, "env": self.variables, "stdin": subprocess.DEVNULL}
        with subprocess.Popen(["bash", "-c", f"exec env {self.local(command)}"], **how) as process:
            try:
                wait_for(lambda: process.poll() is not None or answers(address))
                assert process.poll() is None, f"{command} has exited"
                yield
            finally:
                process.terminate()


def keeps_running(command):
    return bool(_SERVER.match(command))


@contextmanager
def new_reader(home):
    """With a hub, caches and default ports of their own, and stand-ins for the models."""
    ports = {port: str(free_port()) for port in ("50051", "8000", "50061", "10300")}
    addresses = ports | {"0.0.0.0": "127.0.0.1", "HOST": "127.0.0.1"}
    programs = {
        "python": f"#!{sys.executable} -IS\n{(HERE / 'fork_client.py').read_text()}",
        "corestage": '#!/bin/sh\nexec python -m corestage "$@"\n',
    }
    for name, text in programs.items():
        (home / name).write_text(text)
        (home / name).chmod(0o755)
    with loopback_hub(home / "hub") as hub:
        publish_models(hub, home)
        variables = os.environ | {
            "FORK_SERVER": str(home / "socket"),
            "GRPC_ENABLE_FORK_SUPPORT": "0",
            "HF_HUB_DISABLE_PROGRESS_BARS": "1",
            "PATH": f"{home}:{os.environ['PATH']}",
            "XDG_STATE_HOME": str(home / "state"),
        }
        module = "tests.support.manual.fork_server"
        command = [sys.executable, "-m", module, ports["50051"], ports["8000"]]
        command += ["corestage", "serve"]  # `corestage doctor` knows a server by its command line
        how = {"cwd": HERE.parents[2], "env": variables, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, **how) as server:
            try:
                assert server.stdout.readline() == b"ready\n"
                yield Reader(variables, addresses)
            finally:
                server.kill()
