"""`corestage bench diffusion`, beside plain diffusers, and SGLang at this CPU's best precision.

The model has FLUX.2-klein-4B's width and random weights, with one block of each kind.
"""

import os
import tempfile
from pathlib import Path
from typing import Any

import torch

from corestage.bench.rendering import PROMPT
from corestage.bench.suite.limits import Limits
from corestage.bench.suite.measuring import bench
from corestage.bench.suite.report import LIMIT, OURS, reporting
from corestage_diffusers.collectives import Group
from corestage_diffusers.loading import Loader
from corestage_runtime.diffusers_layout import Checkpoint
from corestage_runtime.machine.instructions import chosen_precision
from tests.support.diffusion import make_checkpoint
from tests.support.engines import engine_version, sglang_server

ROUNDS = 3
NAMES = {
    "diffusers": "diffusers, float32",
    "diffusers-bfloat16": "diffusers, bfloat16",
    "auto": f"{OURS}, default",
    "int8": f"{OURS}, int8",
    "1-of-2-ranks": f"{OURS}, one rank on half the cores",
    "2-ranks": f"{OURS}, two such ranks",
}


@torch.no_grad()
def examine(pipeline: Any, folder: Path) -> tuple[float, float]:
    """Of the first step: int8's error in percent, and the linear layers' multiply-adds."""
    group = Group(0, os.memfd_create("alone"), [0])
    fast = Loader(Checkpoint(str(folder)), "int8", group, compiled=False).load("transformer")
    errors, products = [], []

    def compare(_: object, arguments: Any, keywords: Any, exact: Any) -> None:
        errors.append((fast(*arguments, **keywords)[0] - exact[0]).norm() / exact[0].norm())

    for layer in pipeline.transformer.modules():
        if isinstance(layer, torch.nn.Linear):
            layer.register_forward_hook(lambda m, _, y: products.append(y.numel() * m.in_features))
    with pipeline.transformer.register_forward_hook(compare, with_kwargs=True):
        pipeline(prompt=PROMPT, width=512, height=512, num_inference_steps=1, output_type="latent")
    return 100 * float(errors[0]), sum(products)


def main() -> None:
    precision, limits = chosen_precision("auto"), Limits()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name, "FLUX.2-klein-4B")  # SGLang tells a model by its folder's name
        error, work = examine(make_checkpoint("klein", folder, heads=24).to(torch.float32), folder)
        with sglang_server(folder, "bf16" if precision == "bfloat16" else "fp32") as url:
            flags = f"--peer=diffusers --peer={url} --precision=auto --precision=int8 --tp-size=2"
            flags += " --peer=diffusers-bfloat16" * (precision == "bfloat16")
            runs = bench("diffusion", f"--model={folder}", f"--rounds={ROUNDS}", *flags.split())
    costs = {NAMES.get(run["name"], f"SGLang, {precision}"): run["step_s"] for run in runs["runs"]}
    peaks = [limits.int8_multiply_adds_per_second() for _ in range(5)]
    costs[f"{LIMIT}: the linear layers in int8"] = [work / peak for peak in peaks]
    notes = {NAMES["auto"]: precision, NAMES["int8"]: f"The prediction differs by {error:.2f}%"}
    with reporting("torch", "diffusers", sglang=engine_version("sglang")) as report:
        work_done = "A denoising step of two random FLUX.2 blocks"
        report.compare(work_done, "s", costs, 2, notes, headline=NAMES["int8"])


if __name__ == "__main__":
    main()
