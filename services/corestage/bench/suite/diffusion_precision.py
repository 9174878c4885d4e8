"""How far each precision's last latents are from float32's, at full depth and over all steps.

The transformers are narrow and random, with outliers planted in their activations. One text encoder
has real weights.
"""

import copy
import json
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from transformers import AutoTokenizer, T5EncoderModel

from corestage.bench.suite.report import OURS, Row, reporting
from corestage.bench.suite.scratch import scratch_folder
from corestage_diffusers.collectives import Group
from corestage_diffusers.loading import Loader
from corestage_runtime.machine.instructions import cpu_flags
from corestage_shared.pictures.diffusers_layout import INDEX, Checkpoint
from tests.support.diffusion import make_checkpoint
from tests.support.diffusion_gguf import in_blocks, rounded
from tests.support.outliers import plant
from tests.support.random_weights import resize

Results = Iterator[tuple[str, torch.Tensor]]
"""Each contender's, after the exact one."""

ENCODER = "google/flan-t5-base"
SCENE = (
    "A grey heron stands on a mooring post at dawn, with mist over the harbour and a red fishing "
    "boat behind it. A sign on the quay reads NO SWIMMING. Soft light, 85 mm lens."
)


@dataclass(frozen=True)
class Case:
    family: str
    width: int
    sizes: Mapping[str, Any]
    latents: tuple[int, ...]
    text: tuple[int, ...]
    asked: Mapping[str, Any]


CASES = {
    "FLUX.2-klein: 25 blocks, 4 steps": Case(
        "klein",
        512,
        {"num_attention_heads": 4, "num_layers": 5, "num_single_layers": 20},
        latents=(1, 128, 16, 16),
        text=(1, 128, 192),
        asked={"width": 256, "height": 256, "num_inference_steps": 4, "guidance_scale": 1},
    ),
    "Z-Image-Turbo: 34 blocks, 8 steps": Case(
        "z-image",
        384,
        {"n_layers": 30, "n_refiner_layers": 2},
        latents=(1, 16, 24, 24),
        text=(1, 32, 64),
        asked={"width": 192, "height": 192, "num_inference_steps": 8, "guidance_scale": 0},
    ),
    "Wan2.1: 30 blocks, 50 steps, guidance 5": Case(
        "fast-wan",
        256,
        {"num_layers": 30, "ffn_dim": 1536},
        latents=(1, 16, 1, 16, 16),
        text=(1, 32, 64),
        asked={"width": 128, "height": 128, "num_frames": 1, "num_inference_steps": 50},
    ),
}


def last_latents(
    case: Case, pipeline: Any, transformer: Any, dtype: torch.dtype = torch.float32
) -> torch.Tensor:
    random = torch.Generator().manual_seed(0)
    shapes = {"latents": case.latents, "prompt_embeds": case.text}
    if case.family == "fast-wan":
        shapes["negative_prompt_embeds"] = case.text
    given = {name: torch.randn(shape, generator=random).to(dtype) for name, shape in shapes.items()}
    pipeline.transformer = transformer
    made: torch.Tensor = pipeline(**given, **case.asked, output_type="latent")[0]
    return made.float()


def ours(folder: Path, component: str) -> Iterator[tuple[str, Any]]:
    group = Group(0, os.memfd_create("alone"), [0])
    halves = ["bfloat16"] if cpu_flags() & {"avx512_bf16", "bf16"} else []
    for precision in [*halves, "int8", "int4"]:
        loader = Loader(Checkpoint(str(folder)), precision, group, compiled=False)
        yield f"{OURS}, {precision}", loader.load(component)


def with_q4_0_weights(model: Any) -> Any:
    for name, weight in model.named_parameters():
        if in_blocks(name, weight.shape) and weight.shape[1] % 32 == 0:
            weight.data = torch.from_numpy(rounded(weight.detach().numpy(), "Q4_0"))
    return model


def renders(case: Case, folder: Path) -> Results:
    pipeline = make_checkpoint(case.family, folder)
    resize(folder, "transformer", **case.sizes)
    load = partial(type(pipeline.transformer).from_pretrained, folder / "transformer")
    plant(planted := copy.deepcopy(load()), case.width)
    torch.nn.Module.bfloat16(planted).save_pretrained(folder / "transformer")
    render = partial(last_latents, case, pipeline)
    yield "diffusers, float32", render(load())
    yield "diffusers, bfloat16", render(load(torch_dtype=torch.bfloat16), torch.bfloat16)
    yield "diffusers, float32 with Q4_0's weights", render(with_q4_0_weights(load()))
    for who, transformer in ours(folder, "transformer"):
        yield who, render(transformer)


def encodings(folder: Path) -> Results:
    """It has the architecture of FLUX.1's T5, at a fortieth of the size."""
    tokens = AutoTokenizer.from_pretrained(ENCODER)(SCENE, return_tensors="pt").input_ids
    model = T5EncoderModel.from_pretrained(ENCODER)
    model.save_pretrained(folder / "text_encoder")
    index = {"_class_name": "FluxPipeline", "text_encoder": ["transformers", "T5EncoderModel"]}
    (folder / INDEX).write_text(json.dumps(index))
    yield "transformers, float32", model(tokens)[0]
    yield "transformers, bfloat16", model.bfloat16()(tokens)[0].float()
    for who, encoder in ours(folder, "text_encoder"):
        yield who, encoder(tokens)[0]


@torch.no_grad()
def main() -> None:
    works: dict[str, Callable[[Path], Results]] = {n: partial(renders, c) for n, c in CASES.items()}
    works["flan-T5-base's encoder, real weights"] = encodings
    with reporting("torch", "diffusers", "transformers") as report:
        for work, results in works.items():
            with scratch_folder() as scratch:
                (_, exact), *others = results(scratch / "model")
            for who, made in others:
                report.add(Row(work, who, f"{(made - exact).norm() / exact.norm():.2%}"))


if __name__ == "__main__":
    main()
