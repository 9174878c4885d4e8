"""Start an engine's server, which inherits the stage's cores, memory node and priority."""

import os
import re
import shlex
import socket
import subprocess
import tempfile
import threading
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from corestage_runtime import describe_exit, program_command, rank_pinnings
from corestage_stages import InvalidRequest, Request, StageSpec

_PRIVATE = {
    "DO_NOT_TRACK": "1",
    "GLOO_SOCKET_IFNAME": "lo",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
}
_STOPS_WITHIN = 30  # seconds
_CAUSE = re.compile(r"(?<![\w`])(\w*(Error|Exception)|error): .+")  # but not one quoted in advice
_COLOUR = re.compile(r"\x1b\[[\d;]*m")


def free_ports(count: int) -> list[int]:
    with ExitStack() as held:
        sockets = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in sockets]


def thread_binding(spec: StageSpec) -> list[str]:
    """For each rank, one CPU of each of its cores: `0,1,2`."""
    size = Request(options=spec.settings).integer("tp_size", 1, 1, 64)
    shares = rank_pinnings(size, most_cores=spec.threads)
    return [",".join(map(str, share.cpus[: share.threads])) for share in shares]


class EngineProcess:
    def __init__(self, spec: StageSpec, command: Sequence[str], variables: Mapping[str, str]):
        """`command` starts with a program of the stage's `environment`."""
        programs = Path(spec.settings["environment"], "bin").absolute()
        if not (program := programs / command[0]).is_file():
            raise InvalidRequest(f"there is no {program}: see docs/engines.md")
        try:
            extra = shlex.split(spec.settings.get("arguments", ""))
        except ValueError as error:
            raise InvalidRequest(f"cannot split the setting arguments: {error}") from None
        sleepy = {"KMP_BLOCKTIME": "1", "GOMP_SPINCOUNT": "10000"} if spec.shares_cores else {}
        path = {"PATH": f"{programs}:{os.environ.get('PATH', '')}"}
        self._folder = tempfile.TemporaryDirectory(prefix="engine-")
        self.folder = Path(self._folder.name)
        """Its working directory."""
        self._process = subprocess.Popen(
            program_command(str(program), *command[1:], *extra),
            env=os.environ | _PRIVATE | sleepy | path | dict(variables),
            cwd=self.folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        )
        self.pid = self._process.pid
        # Its output may quote prompts, so it stays out of our log.
        self._last_lines: deque[str] = deque(maxlen=400)
        self._reader = threading.Thread(target=self._read, name="engine-output", daemon=True)
        self._reader.start()

    def ending(self) -> str:
        """How it ended. Empty while it runs."""
        if (code := self._process.poll()) is None:
            return ""
        self._reader.join(1)
        return describe_exit(code)

    def errors(self) -> list[str]:
        """Those that it has printed since this was last asked."""
        lines = (self._last_lines.popleft() for _ in range(len(self._last_lines)))
        named = (_CAUSE.search(_COLOUR.sub("", line)) for line in lines)
        return list(dict.fromkeys(found[0][:400] for found in named if found))

    def stop(self) -> None:
        self._process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_STOPS_WITHIN)
        self._process.kill()
        self._folder.cleanup()

    def _read(self) -> None:
        for line in self._process.stdout or ():
            self._last_lines.append(line)
