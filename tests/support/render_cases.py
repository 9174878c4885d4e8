"""The renders on which we are compared with diffusers' own pipelines."""

import io

import diffusers
import numpy as np
import torch
from PIL import Image

from corestage_diffusers.dmd import DmdScheduler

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


def plain(checkpoint, case):
    """The pixels that diffusers gives."""
    name, _, image = case.partition("+")
    pipeline, generator = checkpoint(name)[1], torch.Generator().manual_seed(SEED)
    if case == "wan-ti2v+image":
        pipeline = diffusers.WanImageToVideoPipeline(**pipeline.components, expand_timesteps=True)
    if name == "fast-wan":
        pipeline.scheduler = DmdScheduler()
        pipeline.scheduler.generator = generator
    arguments = SIZE | CASES[case][0] | CASES[case][1] | ({"image": PHOTO} if image else {})
    return np.asarray(
        pipeline(prompt=PROMPT, generator=generator, output_type="pil", **arguments)[0][0], int
    )
