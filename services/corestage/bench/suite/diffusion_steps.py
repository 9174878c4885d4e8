"""Time a denoising step beside diffusers, SGLang and stable-diffusion.cpp."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

from corestage.bench import rendering, rendering_peers
from corestage.bench.deployment import deploy
from corestage.bench.rendering import Render
from corestage.bench.suite.diffusion_cpp import PACKAGE, StableDiffusionCpp
from corestage.bench.suite.limits import Limits
from corestage.bench.suite.measuring import bench
from corestage.bench.suite.report import LIMIT, OURS, Report, reporting
from corestage.bench.suite.scratch import scratch_folder
from corestage.bench.turns import in_turn
from corestage_runtime.machine.instructions import cpu_flags
from corestage_runtime.native import kernel_names
from tests.support.engines import engine_version, sglang_server

Contenders = dict[str, Callable[[Mapping[str, str]], Render]]

FLOAT = "bfloat16" if cpu_flags() & {"avx512_bf16", "bf16"} else "float32"
"""The faster of the peers' precisions on this CPU."""
_CPP = {"Q8_0": "int8", "Q4_0": "int4"}
_HELD_TO_AVX2 = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
}


@dataclass(frozen=True)
class Model:
    name: str
    """Its publisher's, by which SGLang tells what a folder holds."""
    family: str
    make: Callable[[Path], None]
    multiply_adds: Callable[[int], int]
    """Of its blocks, attention included, for so many image tokens."""
    steps: int
    rounds: Mapping[int, int]
    """By the picture's side."""
    options: Mapping[str, str] = field(default_factory=dict)

    def asked(self, side: int) -> dict[str, str]:
        sizes = {"width": side, "height": side, "num_inference_steps": self.steps}
        return {key: str(value) for key, value in sizes.items()} | dict(self.options)

    def work(self, side: int) -> str:
        return f"A step of two random {self.name} blocks, {side}×{side}"


def measure(model: Model) -> None:
    versions = {name: engine_version(name) for name in ("sglang", PACKAGE)}
    with scratch_folder() as scratch, reporting("torch", "diffusers", **versions) as report:
        model.make(folder := scratch / model.name)
        with _contenders(model, folder) as contenders:
            for side, rounds in model.rounds.items():
                warm_up = model.asked(64) | {"num_inference_steps": "2"}
                renders = in_turn(contenders, [model.asked(side)], rounds, warm_up)
                _compare(report, model, side, renders)
        if "avx2" in kernel_names():
            _compare_in_avx2(report, model, folder)


@contextmanager
def _contenders(model: Model, folder: Path) -> Iterator[Contenders]:
    cpp = {kind: StableDiffusionCpp(model.family, folder, kind) for kind in _CPP}
    flash = min((False, True), key=lambda on: cpp["Q8_0"](model.asked(512), on).step_s[0])
    print(f"stable-diffusion.cpp is faster with{'' if flash else 'out'} its flash attention")
    peers: Contenders = {
        f"stable-diffusion.cpp, {kind}": partial(peer, flash_attention=flash)
        for kind, peer in cpp.items()
    }
    plain = "diffusers" if FLOAT == "float32" else "diffusers-bfloat16"
    peers[f"diffusers, {FLOAT}"] = rendering_peers.peer(plain, str(folder))
    ways = rendering.ways([FLOAT, *_CPP.values()], [])
    with (
        sglang_server(folder, "fp32" if FLOAT == "float32" else "bf16") as url,
        deploy(rendering.config_of(str(folder), ways)) as running,
    ):
        peers[f"SGLang, {FLOAT}"] = rendering_peers.peer(url, str(folder))
        ours = {f"{OURS}, {n}": partial(rendering.time_render, running.client, n) for n in ways}
        yield {**peers, **ours}


def _compare(
    report: Report, model: Model, side: int, renders: Mapping[str, Sequence[Render]]
) -> None:
    costs = {who: [s for render in own for s in render.step_s] for who, own in renders.items()}
    cpp = {kind: costs.pop(f"stable-diffusion.cpp, {kind}") for kind in _CPP}
    limits, work = Limits(), model.multiply_adds((side // 16) ** 2)
    costs[f"{LIMIT}, int8"] = [work / limits.int8_multiply_adds_per_second() for _ in range(3)]
    headline = f"{OURS}, int8" if side == 1024 else ""
    report.compare(model.work(side), "s", costs, 2, headline=headline)
    for kind, precision in _CPP.items():
        ours = f"{OURS}, {precision}"
        pair = {f"stable-diffusion.cpp, {kind}": cpp[kind], ours: costs[ours]}
        report.compare(f"The same, in {precision[3:]} bits", "s", pair, 2)


def _compare_in_avx2(report: Report, model: Model, folder: Path) -> None:
    """In a process of its own, since torch chooses its instructions as it loads."""
    flags = [f"--model={folder}", "--peer=diffusers", "--precision=int8", "--kernels=avx2"]
    flags += [f"--option={key}={value}" for key, value in model.asked(512).items()]
    with patch.dict(os.environ, _HELD_TO_AVX2):
        runs: list[Any] = bench("diffusion", *flags)["runs"]
    names = ("diffusers, float32", f"{OURS}, int8")
    costs = {who: run["step_s"] for who, run in zip(names, runs, strict=True)}
    report.compare(f"{model.work(512)}, held to AVX2", "s", costs, 2)
