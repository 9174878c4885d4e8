"""One denoising step through the running stack, beside plain diffusers in float32.

The model has FLUX.2-klein-4B's width and random weights, with one block of each kind.
"""

import os
import tempfile
import time
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch

from benchmarks.measuring import THREADS, in_turn, print_machine, ratio, spread
from corestage.bench.rendering import PROMPT, time_render
from corestage_diffusers.checkpoint import Checkpoint
from corestage_diffusers.collectives import Group
from corestage_diffusers.loading import Loader
from tests.support.diffusion import config_of, make_checkpoint
from tests.support.servers import serve

SIZE = {"width": 512, "height": 512, "num_inference_steps": 2}  # 1,024 image tokens
ROUNDS = 3
CPUS = sorted(os.sched_getaffinity(0))
STAGES = {
    "default": f"cpus = {CPUS}",
    "int8": f'cpus = {CPUS}\nprecision = "int8"',
    "one-core": f"cpus = {CPUS[:1]}",
    "two-ranks": f"cpus = {CPUS[:2]}\nsettings.tp_size = 2",
}


def peer_step(pipeline: Any, _: object) -> float:
    ends: list[float] = []

    def note(*arguments: Any) -> Any:
        ends.append(time.perf_counter())
        return arguments[-1]

    how = {"guidance_scale": 1, "output_type": "latent", "callback_on_step_end": note}
    pipeline(prompt=PROMPT, **SIZE, **how)
    ((before, after),) = pairwise(ends)
    return after - before


@torch.no_grad()
def int8_error(pipeline: Any, folder: Path) -> float:
    """Of the first step's prediction, in percent."""
    group = Group(0, os.memfd_create("alone"), [0])
    fast = Loader(Checkpoint(str(folder)), "int8", group, compiled=False).load("transformer")
    errors = []

    def compare(_: object, arguments: Any, keywords: Any, exact: Any) -> None:
        errors.append((fast(*arguments, **keywords)[0] - exact[0]).norm() / exact[0].norm())

    with pipeline.transformer.register_forward_hook(compare, with_kwargs=True):
        pipeline(prompt=PROMPT, **SIZE | {"num_inference_steps": 1}, output_type="latent")
    return 100 * float(errors[0])


def main() -> None:
    torch.set_num_threads(THREADS)
    with tempfile.TemporaryDirectory() as name:
        pipeline = make_checkpoint("klein", folder := Path(name), heads=24).to(torch.float32)
        with serve(
            config_of(**{stage: (folder, more) for stage, more in STAGES.items()})
        ) as server:

            def our_step(stage: str, _: object) -> float:
                figures = time_render(server.client, {"pipeline": stage, "options": SIZE})
                return figures["step_s"][0]

            ours = {stage: partial(our_step, stage) for stage in STAGES}
            steps = in_turn({"diffusers": partial(peer_step, pipeline)} | ours, [None], ROUNDS)
        print_machine("torch", "diffusers")
        for stage, seconds in steps.items():
            print(f"{stage}: {spread(seconds, 2)} s, {ratio(steps['diffusers'], seconds):.2f}x")
        print(f"two ranks against one core: {ratio(steps['one-core'], steps['two-ranks']):.2f}x")
        print(f"int8 error: {int8_error(pipeline, folder):.2f}%")


if __name__ == "__main__":
    main()
