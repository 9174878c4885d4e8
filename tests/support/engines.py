"""The environments that `make test-engines` builds, and the engines' own servers."""

import os
import subprocess
import sys
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.support.servers import free_port, wait_for

VLLM, SGLANG = (Path(sys.prefix, name) for name in ("vllm", "sglang"))
SGLANG_VARIABLES = {
    "SGLANG_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "DO_NOT_TRACK": "1",
    "HF_HUB_OFFLINE": "1",
    "TORCHDYNAMO_DISABLE": "1",
}


@contextmanager
def sglang_server(model, precision="fp32"):
    """Gives its URL."""
    url = f"http://127.0.0.1:{(port := free_port())}"
    flags = f"--host 127.0.0.1 --port {port} --warmup-mode off --log-level error"
    flags += f" --dit-precision {precision} --text-encoder-precisions {precision}"
    flags += " --vae-precision fp32 --sleep-on-idle"
    command = [SGLANG / "bin/sglang", "serve", "--model-path", model, *flags.split()]

    def answers():
        assert process.poll() is None, "SGLang has exited"
        with suppress(OSError), urllib.request.urlopen(f"{url}/health"):
            return True

    how = {"env": os.environ | SGLANG_VARIABLES, "cwd": model.parent, "stdout": sys.stderr}
    with subprocess.Popen(command, **how) as process:
        try:
            wait_for(answers, seconds=600)
            yield url
        finally:
            process.terminate()


def engine_stage(name, engine, model, more="", **settings):
    """A stage's table. Without a `url`, it starts its engine from our environment."""
    if "url" not in settings:
        settings["environment"] = {"vllm": VLLM, "sglang": SGLANG}[engine]
    listed = ", ".join(f'{key} = "{value}"' for key, value in settings.items())
    head = f'[stages.{name}]\nplugin = "{engine}"\nmodel = "{model}"'
    return f"{head}\nsettings = {{{listed}}}\n{more}\n"


def engine_processes(server, stage):
    """The engine's server comes first."""
    return psutil.Process(server.stages()[stage]["pid"]).children(recursive=True)


def engine_url(server, stage):
    flags = engine_processes(server, stage)[0].cmdline()
    return "http://127.0.0.1:" + next(flag[7:] for flag in flags if flag.startswith("--port="))


def engine_version(engine):
    (record,) = Path(sys.prefix, engine).glob(f"lib/*/site-packages/{engine}-*.dist-info")
    return record.stem.partition("-")[2]
