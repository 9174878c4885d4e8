"""The renders on which we are compared with diffusers' own pipelines."""

import io
import os

import diffusers
import numpy as np
import torch
from PIL import Image

from corestage_diffusers.collectives import Group
from corestage_diffusers.dmd import DmdScheduler
from corestage_diffusers.loading import Loader
from corestage_diffusers.recipes import recipe_for
from corestage_diffusers.renderer import Renderer
from corestage_diffusers.request import RenderRequest
from corestage_shared.pictures.diffusers_layout import Checkpoint
from corestage_stages import Request
from tests.support.diffusion import pixels

PROMPT, SEED, SIZE = "A heron on a post.", 7, {"width": 96, "height": 64}
PHOTO = Image.fromarray(np.random.default_rng(0).integers(0, 255, (64, 96, 3), np.uint8))
# What we are asked, and what the publisher's example then passes to diffusers.
CASES = {
    "z-image": ({}, {"num_inference_steps": 8, "guidance_scale": 0}),
    "flux": ({"num_inference_steps": 3}, {"guidance_scale": 3.5}),
    "klein": ({}, {"num_inference_steps": 4, "guidance_scale": 1}),
    "klein+image": ({}, {"num_inference_steps": 4, "guidance_scale": 1}),
    "qwen-edit+image": ({"num_inference_steps": 2}, {"true_cfg_scale": 4, "negative_prompt": " "}),
    "wan-ti2v": ({"num_inference_steps": 3, "num_frames": 5, "negative_prompt": "blur"}, {}),
    "wan-ti2v+image": ({"num_inference_steps": 3, "num_frames": 5}, {}),
    "fast-wan": ({"num_frames": 9}, {"num_inference_steps": 3, "guidance_scale": 1}),
    "sd-turbo": ({}, {"num_inference_steps": 1, "guidance_scale": 0}),
}


def png(image):
    file = io.BytesIO()
    image.save(file, "png")
    return file.getvalue()


def as_options(values):
    return {key: str(value).lower() for key, value in values.items()}


def loaded(folder, **settings):
    """A model's components in float32, as a rank has them."""
    files, alone = Checkpoint(str(folder), settings), Group(0, os.memfd_create("alone"), [0])
    loader = Loader(files, "float32", alone, compiled=False, settings=settings)
    return files, {name: loader.load(name) for name in files.components}


def ours(folder, case, **settings):
    """The pixels that a rank with these settings gives."""
    files, components = loaded(folder, **settings)
    request = Request(seed=SEED, options=as_options(SIZE | CASES[case][0] | {"lossless": True}))
    parsed = RenderRequest.of(request, PROMPT, [PHOTO] * ("+" in case), recipe_for(files))
    made = []
    with torch.no_grad():
        Renderer(files, components, lambda _: None).render(parsed, made.append)
    return pixels(made[-1])


def plain(checkpoint, case, pipeline=None):
    """The pixels that diffusers gives."""
    name, _, image = case.partition("+")
    pipeline, generator = pipeline or checkpoint(name)[1], torch.Generator().manual_seed(SEED)
    if case == "wan-ti2v+image":
        pipeline = diffusers.WanImageToVideoPipeline(**pipeline.components, expand_timesteps=True)
    if name == "fast-wan":
        pipeline.scheduler = DmdScheduler()
        pipeline.scheduler.generator = generator
    arguments = SIZE | CASES[case][0] | CASES[case][1] | ({"image": PHOTO} if image else {})
    return np.asarray(
        pipeline(prompt=PROMPT, generator=generator, output_type="pil", **arguments)[0][0], int
    )
