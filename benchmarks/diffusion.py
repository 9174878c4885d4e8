"""`corestage bench diffusion`, beside plain diffusers, and SGLang at this CPU's best precision.

The model has FLUX.2-klein-4B's width and random weights, with one block of each kind.
"""

import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import torch

from benchmarks.measuring import print_machine
from corestage.bench.rendering import PROMPT
from corestage_diffusers.collectives import Group
from corestage_diffusers.loading import Loader
from corestage_runtime.diffusers_layout import Checkpoint
from corestage_runtime.machine.instructions import chosen_precision
from tests.support.diffusion import make_checkpoint
from tests.support.engines import sglang_server
from tests.support.servers import CORESTAGE

ROUNDS = 3


@torch.no_grad()
def int8_error(pipeline: Any, folder: Path) -> float:
    """Of the first step's prediction, in percent."""
    group = Group(0, os.memfd_create("alone"), [0])
    fast = Loader(Checkpoint(str(folder)), "int8", group, compiled=False).load("transformer")
    errors = []

    def compare(_: object, arguments: Any, keywords: Any, exact: Any) -> None:
        errors.append((fast(*arguments, **keywords)[0] - exact[0]).norm() / exact[0].norm())

    with pipeline.transformer.register_forward_hook(compare, with_kwargs=True):
        pipeline(prompt=PROMPT, width=512, height=512, num_inference_steps=1, output_type="latent")
    return 100 * float(errors[0])


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name, "FLUX.2-klein-4B")  # SGLang tells a model by its folder's name
        pipeline = make_checkpoint("klein", folder, heads=24).to(torch.float32)
        print_machine("torch", "diffusers")
        print(f"int8 changes a step's prediction by {int8_error(pipeline, folder):.2f}%")
        halves = chosen_precision("auto") == "bfloat16"
        with sglang_server(folder, "bf16" if halves else "fp32") as url:
            flags = f"--peer=diffusers --peer={url} --precision=auto --precision=int8 --tp-size=2"
            flags += " --peer=diffusers-bfloat16" * halves
            command = ["bench", "diffusion", f"--model={folder}", f"--rounds={ROUNDS}"]
            subprocess.run([*CORESTAGE, *command, *flags.split()], check=True)


if __name__ == "__main__":
    main()
