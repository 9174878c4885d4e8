"""Real `corestage` processes on loopback, for tests and benchmarks."""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from corestage import Client
from corestage_stages import Unavailable

TOY_SITE = Path(__file__).parent / "site"
CORESTAGE = [sys.executable, "-m", "corestage"]
_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw10").removeprefix("gw"))
_PORTS = iter(range(10_000 + 2000 * _WORKER, 12_000 + 2000 * _WORKER))
STARTER = files("corestage.deployment").joinpath("presets/starter.toml").read_text()
TOY_CHAT = """
[stages.the-chat]
plugin = "toy-chat"
model = "chatter"
[pipelines.chat]
stages = ["the-chat"]
[pipelines.talk]
stages = ["the-asr", "the-chat", "the-ar", "the-vocoder"]
"""
TOY_SPEAKERS = """
[stages.the-asr]
plugin = "toy-speakers"
kind = "asr"
model = "ears"
[stages.the-diarization]
plugin = "toy-speakers"
kind = "diarization"
model = "who"
[pipelines.transcribe]
stages = ["the-asr"]
[pipelines.minutes]
stages = ["the-asr", "the-diarization"]
options = { speakers = "auto" }
"""


def with_toys(**variables):
    """An environment in which the toy plugins are installed."""
    return {**os.environ, "PYTHONPATH": str(TOY_SITE), **variables}


def corestage(*arguments, env=None, **how):
    """Run a command to its end: in this process, unless it needs one of its own."""
    arguments = list(map(str, arguments))
    if env is None and arguments[0] != "serve" and how.keys() <= {"cwd", "input", "text"}:
        from tests.support.commands import run_in_process

        return run_in_process(arguments, with_toys(), **how)
    how = {"capture_output": True, "text": True, "timeout": 280} | how
    return subprocess.run([*CORESTAGE, *arguments], env=with_toys(**env or {}), **how)


def with_constants(constants):
    """A `corestage` command for toy stages, with shorter intervals: {"module._NAME": seconds}.

    It does not load the number reader before it is needed, so that the server starts sooner.
    """
    lines = [
        "from unittest.mock import patch",
        "patch('corestage.stack.serving.read').start()",
    ]
    lines += [f"patch({name!r}, {value!r}).start()" for name, value in constants.items()]
    return [sys.executable, "-c", "; ".join([*lines, "import corestage.__main__ as m; m.main()"])]


QUICK_CHECKS = with_constants(
    {
        "corestage.server.supervisor._CHECK_EVERY": 0.3,
        "corestage.server.supervisor._ANSWER_WITHIN": 2,
    }
)


def toy_config(model="toy", extra="", kinds=("ar", "vocoder")):
    """Toy stages named `the-KIND`, and every pipeline that they can make."""
    pipelines = {
        "speak": ["ar", "vocoder"],
        "transcribe": ["asr"],
        "parrot": ["asr", "ar", "vocoder"],
        "draw": ["asr", "diffusion"],
    }
    tables = [
        f'[stages.the-{kind}]\nplugin = "toy"\nkind = "{kind}"\nmodel = "{model}"\n{extra}\n'
        for kind in kinds
    ] + [
        f"[pipelines.{name}]\nstages = {[f'the-{kind}' for kind in chain]}\n"
        for name, chain in pipelines.items()
        if set(chain) <= set(kinds)
    ]
    return "\n".join(tables)


def free_port():
    """Each worker counts through its own ports, below those that the kernel hands out. So nothing
    else takes one before its server has started."""
    for port in _PORTS:
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise OSError("no port is free")


def wait_for(condition, seconds=60):
    """The condition's first true value. The limit only turns a hang into a failure."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting after {seconds} s"
        time.sleep(0.02)
    return value


@dataclass
class Server:
    process: subprocess.Popen
    address: str
    http_port: int
    client: Client
    wyoming_port: int
    config: Path
    """Its file, if it was given one."""

    @property
    def url(self):
        return f"http://127.0.0.1:{self.http_port}"

    @cached_property
    def openai(self):
        """The official client. It checks every reply against its own types."""
        import openai

        how = {"max_retries": 0, "_strict_response_validation": True}
        return openai.OpenAI(base_url=f"{self.url}/v1", api_key="none", **how)

    def get(self, path):
        """The status and the JSON body, or zero when nothing is listening."""
        try:
            with urllib.request.urlopen(self.url + path) as response:
                return response.status, json.load(response)
        except urllib.error.HTTPError as error:
            return error.code, json.load(error)
        except OSError:
            return 0, None

    def metrics(self):
        """By name and label values, without the prefix that they share."""
        with urllib.request.urlopen(f"{self.url}/metrics") as response:
            families = text_string_to_metric_families(response.read().decode())
        samples = (sample for family in families for sample in family.samples)
        return {
            (s.name.removeprefix("corestage_stage_"), *sorted(s.labels.values())): s.value
            for s in samples
        }

    def memory(self):
        """The orchestrator's peak resident bytes so far."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return 1024 * int(status.partition("VmHWM:")[2].split()[0])

    def stages(self):
        return {stage["name"]: stage for stage in self.get("/v1/stages")[1]["stages"]}

    def ready(self):
        assert self.process.poll() is None, "the server has exited"
        return self.get("/health")[0] == 200

    def stage_address(self, name):
        """The private socket of a stage, from its command line."""
        command = Path(f"/proc/{self.stages()[name]['pid']}/cmdline").read_text().split("\0")
        return json.loads(command[-2])["address"]


@contextmanager
def serve(config=None, *, wait=True, prefix=(), env=None, flags=(), program=None, timeout=280):
    """`corestage serve` on free ports, with this config's text or else the default preset."""
    program = program or (with_constants({}) if '"toy' in (config or "") else CORESTAGE)
    grpc_port, http_port, wyoming_port = free_port(), free_port(), free_port()
    command = [*prefix, *program, "serve", f"--grpc-port={grpc_port}", f"--http-port={http_port}"]
    command += [f"--wyoming-port={wyoming_port}", *flags]
    address = f"127.0.0.1:{grpc_port}"
    with tempfile.TemporaryDirectory() as folder, Client(address) as client:
        file = Path(folder, "config.toml")
        if config:
            file.write_text(config)
            command += ["--config", str(file)]
        with running(
            command, **{"TMPDIR": folder, "XDG_STATE_HOME": folder} | (env or {})
        ) as process:
            server = Server(process, address, http_port, client, wyoming_port, file)
            if wait:
                wait_for(server.ready, timeout)
            yield server


@contextmanager
def running(command, **variables):
    """A process, for the length of the block."""
    with subprocess.Popen(command, env=with_toys(**variables)) as process:
        try:
            yield process
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(5)
            process.send_signal(signal.SIGINT)  # a request that the test left open is not awaited


def answers(address, **how):
    """Whether a server or a stage there is ready."""
    with Client(address, **how) as client, suppress(Unavailable):
        return client.ready()


@dataclass
class Journal:
    """What the toy stages did for the requests that carry its `option`."""

    path: Path

    @property
    def option(self):
        return {"journal": str(self.path)}

    def count(self, event):
        return self.path.read_text().splitlines().count(event) if self.path.exists() else 0

    def settled_count(self, event):
        """The count once it has stopped growing."""

        def unchanged():
            before = self.count(event)
            time.sleep(0.5)
            return self.count(event) == before

        wait_for(unchanged)
        return self.count(event)
