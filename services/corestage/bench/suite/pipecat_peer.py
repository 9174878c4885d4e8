"""Pipecat with faster-whisper, llama.cpp's server and Piper, on the starter preset's models."""

import json
import os
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx2
import numpy as np
import soxr

import corestage_piper
from corestage.bench.suite.chat_models import peer_file
from corestage.bench.suite.measuring import THREADS
from corestage.bench.suite.places import ROOT, program
from corestage.bench.suite.whisper_peers import for_ctranslate2
from corestage.deployment.config import load_preset
from corestage_runtime.model_files import require
from corestage_stages import Audio
from tests.support.servers import free_port, running, wait_for

_AGENT = ROOT / "tests/real_clients/programs/pipecat_agent.py"
Ask = Callable[[Audio], dict[str, Any]]


@contextmanager
def pipecat(folder: Path, tokens: int) -> Iterator[tuple[Ask, dict[str, str]]]:
    """Gives a way to ask it, and its packages' versions. Questions are saved in `folder`."""
    starter, port = load_preset("starter"), free_port()
    whisper, chat, voice = (starter.stages[name].model for name in ("whisper", "chat", "piper"))
    corestage_piper.corestage_pull(voice)
    locale, name, quality = voice.split("-")
    graph = require("rhasspy/piper-voices", f"{locale[:2]}/{locale}/{name}/{quality}/{voice}.onnx")
    setup = {
        "whisper": for_ctranslate2(whisper),
        "url": (url := f"http://127.0.0.1:{port}/v1"),
        "voice": str(graph),
        "system": starter.pipelines["talk"].options["system"],
        "tokens": tokens,
        "threads": THREADS,
    }
    flags = f"--port {port} -t {THREADS} -c 2048 -np 1 -fa on --offline --log-disable"
    command = [str(program("clients")), str(_AGENT), json.dumps(setup)]
    server = [program("llama.cpp", "llama-server"), "-m", peer_file(chat, "Q8_0"), *flags.split()]
    quiet = os.environ | {"HF_HUB_OFFLINE": "1", "ORT_DISABLE_TELEMETRY": "1"}
    with (
        running(server),
        subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=quiet
        ) as agent,
    ):
        answers = agent.stdout
        assert answers

        def ask(question: Audio) -> dict[str, Any]:
            samples = soxr.resample(question.samples, question.sample_rate, 16_000)
            np.save(path := folder / "question.npy", samples)
            print(path, file=agent.stdin, flush=True)
            return dict(json.loads(answers.readline()))

        wait_for(lambda: _answers(f"{url}/health"))
        yield ask, json.loads(answers.readline())


def _answers(url: str) -> bool:
    with suppress(httpx2.TransportError):
        return httpx2.get(url).is_success
    return False
