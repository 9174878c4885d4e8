"""What a render costs speech on the same cores, and what speech and priorities cost the render."""

import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import psutil

from corestage.bench.rendering import PROMPT
from corestage.bench.speech import PROMPTS, time_stream
from corestage.client import Client
from corestage.deployment.config import Config, PipelineConfig, StageConfig
from corestage_runtime.machine.topology import read_topology
from corestage_stages import Audio, Overloaded, Progress

_PAUSE = 0.15  # seconds between requests, in which the render takes the cores back
_RENDER = {"width": 512, "height": 512, "num_inference_steps": 1000}
_PASSAGE = " ".join(PROMPTS[-3:])


def with_renders(config: Config, model: str) -> Config:
    """Adds the model twice: `planned` as by default, and `unplanned` at ordinary priority."""
    every_cpu: Any = [cpu for core in read_topology().cores for cpu in core.cpus]
    stages = {
        "planned": StageConfig(model=model),
        "unplanned": StageConfig(model=model, background=False, cpus=every_cpu),
    }
    pipelines = {name: PipelineConfig(stages=(name,)) for name in stages}
    return config.model_copy(
        update={"stages": config.stages | stages, "pipelines": config.pipelines | pipelines}
    )


@contextmanager
def rendering(client: Client, pipeline: str) -> Iterator[None]:
    """A render saturates the machine for the length of the block."""
    over = threading.Event()
    with closing(client.run([PROMPT], pipeline=pipeline, options=_RENDER)) as outputs:
        next(o for o in outputs if isinstance(o.item, Progress) and o.item.done)
        with ThreadPoolExecutor(1) as reader:
            reading = reader.submit(any, (over.is_set() for _ in outputs))
            try:
                yield
            finally:
                over.set()
        reading.result()
    _until_quiet()


def _until_quiet() -> None:
    """A cancelled render finishes its block."""
    for _ in range(200):
        if psutil.cpu_percent(0.3) < 25:
            return


@dataclass
class Speech:
    first_audio_ms: list[float] = field(default_factory=list)
    stall_ms: list[float] = field(default_factory=list)
    transcription_ms: list[float] = field(default_factory=list)

    def measure(self, client: Client, recordings: Sequence[Audio]) -> None:
        for text, recording in zip(PROMPTS, recordings, strict=True):
            time.sleep(_PAUSE)
            record = time_stream(client.speak(text, seed=0))
            self.first_audio_ms.append(record["ttfa_ms"])
            self.stall_ms.append(record["stall_at_ttfa_ms"])
            time.sleep(_PAUSE)
            began = time.perf_counter()
            list(client.transcribe(recording, language="en"))
            self.transcription_ms.append(1000 * (time.perf_counter() - began))

    def summary(self) -> dict[str, float]:
        return {
            "first_audio_p90_ms": float(np.percentile(self.first_audio_ms, 90)),
            "transcription_p90_ms": float(np.percentile(self.transcription_ms, 90)),
            "longest_stall_ms": max(self.stall_ms),
        }


def overload(client: Client, seconds: float, times: float) -> dict[str, Any]:
    """Ask for `times` as much speech as the machine can make, and see how each request ends."""

    def memory() -> int:
        own = psutil.Process().memory_info().rss
        return own + sum(stage.memory_bytes for stage in client.status())

    def ask() -> float | None:
        try:
            return float(time_stream(client.speak(_PASSAGE))["stall_at_ttfa_ms"])
        except Overloaded:
            return None

    began = time.monotonic()
    ask()
    gap, before, peak = (time.monotonic() - began) / times, memory(), 0
    with ThreadPoolExecutor(1000) as callers:
        requests = []
        for _ in range(round(seconds / gap)):
            requests.append(callers.submit(ask))
            time.sleep(gap)
            peak = max(peak, memory()) if len(requests) % 10 == 1 else peak
    stalls = [stall for request in requests if (stall := request.result()) is not None]
    return {
        "served": len(stalls),
        "refused": len(requests) - len(stalls),
        "stalled": sum(stall > 0 for stall in stalls),
        "longest_stall_ms": max(stalls, default=0),
        "memory_before_mb": before / 1e6,
        "memory_peak_mb": peak / 1e6,
    }
