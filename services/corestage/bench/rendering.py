"""How long a denoising step takes, as a client sees it."""

import io
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from corestage.bench.turns import ratio
from corestage.client import Client
from corestage.deployment.config import Config, parse_config
from corestage.deployment.models import config_for
from corestage_runtime.machine.topology import read_topology
from corestage_stages import InvalidRequest, Progress

PROMPT = "A grey heron stands on a mooring post at dawn."
SEED = 0


@dataclass(frozen=True)
class Render:
    step_s: Sequence[float]
    """Not the first step's, which also encodes the prompt."""
    pixels: NDArray[Any] | None
    """None for a video."""

    def __post_init__(self) -> None:
        if not self.step_s:
            raise InvalidRequest("timing a step takes a render of two steps or more")


def pixels_of(picture: bytes) -> NDArray[Any]:
    from PIL import Image

    return np.asarray(Image.open(io.BytesIO(picture)).convert("RGB"), int)


def ways(precisions: Sequence[str], sizes: Sequence[int]) -> dict[str, dict[str, Any]]:
    """Each precision with one rank, and the first with each number of ranks and one such rank."""
    cores, first = read_topology().cores, precisions[0]
    found = {precision: {"precision": precision, "tp_size": 1} for precision in precisions}
    for size in sorted(set(sizes) - {1}):
        share = [cpu for core in cores[: len(cores) // max(size, 1)] for cpu in core.cpus]
        found[f"1-of-{size}-ranks"] = found[first] | {"cpus": share}
        found[f"{size}-ranks"] = found[first] | {"tp_size": size}
    return found


def config_of(model: str, ways: Mapping[str, Mapping[str, Any]]) -> Config:
    """A stage for each way, in a pipeline of its name. A way's other keys are its settings."""
    stages = {}
    for name, way in ways.items():
        settings = {key: str(way[key]) for key in way.keys() - {"precision", "cpus"}}
        (stage,) = config_for(model, name, way["precision"], settings).stages.values()
        stages[name] = stage.model_dump(exclude_defaults=True) | {
            key: way[key] for key in way.keys() & {"cpus"}
        }
    return parse_config({"stages": stages, "pipelines": {n: {"stages": [n]} for n in stages}})


def time_render(client: Client, pipeline: str, options: Mapping[str, str]) -> Render:
    ends: dict[float, float] = {}

    def note(progress: Progress) -> None:
        if progress.done and not progress.done % 1:
            ends.setdefault(progress.done, time.perf_counter())

    made = client.generate(PROMPT, pipeline=pipeline, seed=SEED, options=options, on_progress=note)
    steps = [after - before for before, after in pairwise(ends.values())]
    return Render(steps, pixels_of(made.data) if made.mime_type.startswith("image/") else None)


def compare(renders: Mapping[str, Sequence[Render]]) -> list[dict[str, Any]]:
    """Each contender's speed, and the mean difference of its pixels, against the first one's."""
    steps = {name: [s for render in own for s in render.step_s] for name, own in renders.items()}
    first = next(iter(renders))

    def error(name: str) -> float | None:
        exact, own = renders[first][0].pixels, renders[name][0].pixels
        return None if exact is None or own is None else float(np.abs(own - exact).mean())

    return [
        {"name": n, "step_s": own, "speed": ratio(steps[first], own), "pixel_error": error(n)}
        for n, own in steps.items()
    ]
