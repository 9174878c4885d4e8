"""Decoding a picture at FLUX.2-klein's widths with random weights, beside diffusers.

Run it with THP_MEM_ALLOC_ENABLE=1, as our ranks are: torch then takes far fewer page faults.
"""

import copy
import re
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import diffusers
import torch

from corestage.bench.suite.measuring import THREADS
from corestage.bench.suite.report import OURS, reporting
from corestage.bench.turns import in_turn
from corestage_diffusers import heap
from corestage_diffusers.tiny_decoder import TinyDecoder
from corestage_diffusers.vae import put_on_engine
from corestage_runtime.machine.instructions import chosen_precision
from corestage_runtime.native import Pool
from corestage_stages import StageSpec
from tests.support.tiny_decoders import taef2

ROUNDS, SIDE, LARGE_SIDE, WARM_UP_SIDE = 3, 512, 1024, 64


def resident_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def measured(vae: Any, side: int) -> tuple[float, float, torch.Tensor]:
    """Seconds, the most GB that it added, and the picture in levels of 255."""
    latents = torch.randn(1, 32, side // 8, side // 8, generator=torch.Generator().manual_seed(0))
    heap.give_back()
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak
    before, began = resident_bytes("VmRSS"), time.perf_counter()
    picture = vae.decode(latents.to(vae.dtype)).sample
    seconds = time.perf_counter() - began
    return seconds, (resident_bytes("VmHWM") - before) / 1e9, 127.5 * picture.float().clamp(-1, 1)


def on_engine(vae: Any, bfloat16: bool) -> Any:
    pool = Pool(StageSpec(model="", threads=THREADS, shares_cores=True))
    put_on_engine(ours := copy.deepcopy(vae), pool, bfloat16)
    return ours


@torch.no_grad()
def main() -> None:
    torch.manual_seed(0)
    exact, halves = diffusers.AutoencoderKLFlux2().eval(), chosen_precision("auto") == "bfloat16"
    vaes = {"diffusers, float32": exact, f"{OURS}, float32": on_engine(exact, bfloat16=False)}
    if halves:
        theirs = copy.deepcopy(exact).bfloat16().to(memory_format=torch.channels_last)
        vaes["diffusers, bfloat16, channels last"] = theirs
        vaes[f"{OURS}, bfloat16"] = on_engine(exact, bfloat16=True)
    default, tiny = list(vaes)[-1], f"{OURS}, `decoder=tiny`"
    vaes[tiny] = copy.deepcopy(exact)
    with tempfile.TemporaryDirectory() as folder:
        decoder = TinyDecoder(vaes[tiny], taef2(Path(folder, "taef2")))
    contenders: dict[str, Callable[[int], tuple[float, float, torch.Tensor]]] = {
        name: partial(measured, vae) for name, vae in vaes.items()
    }
    with decoder.in_place_of_vae():
        results = in_turn(contenders, [SIDE], ROUNDS, WARM_UP_SIDE)
    notes, reference = {}, results["diffusers, float32"][0][2]
    for name, runs in results.items():
        notes[name] = f"{max(memory for _, memory, _ in runs):.2f} GB"
        if "bfloat16" in name:
            notes[name] += f"; off by {(runs[0][2] - reference).abs().mean():.2f} levels"
    with reporting("torch", "diffusers") as report:
        costs = {name: [seconds for seconds, _, _ in runs] for name, runs in results.items()}
        report.compare(f"Decoding {SIDE}×{SIDE}", "s", costs, 1, notes)
        seconds, memory, _ = measured(vaes[default], LARGE_SIDE)
        once = {default: [seconds]}
        report.compare(
            f"Decoding {LARGE_SIDE}×{LARGE_SIDE}", "s", once, 1, {default: f"{memory:.2f} GB"}
        )


if __name__ == "__main__":
    main()
