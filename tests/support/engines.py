"""The environments that `make test-engines` builds, and the engines' own servers."""

import os
import subprocess
import sys
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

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
    flags += f" --dit-precision {precision} --vae-precision fp32 --text-encoder-precisions fp32"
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
