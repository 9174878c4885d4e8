"""Renders that start from a picture, against diffusers' own pipelines."""

import diffusers
import numpy as np
import pytest
import torch
from PIL import Image, ImageOps

from corestage_diffusers.ranks import Ranks
from corestage_stages import InvalidRequest, Media, Progress, Request, Text, run_stage
from tests.support.diffusion import pixels
from tests.support.render_cases import PHOTO, PROMPT, SEED, SIZE, as_options, png

pytestmark = pytest.mark.usefixtures("small_qwen_edits")

MASK, WHOLE = Image.new("L", PHOTO.size), Image.new("L", PHOTO.size, "white")
MASK.paste("white", (0, 16, 48, 64))
# The start of each family's classes, and what its publisher passes to them.
FAMILIES = {
    "z-image": ("ZImage", {"guidance_scale": 0}),
    "flux": ("Flux", {"guidance_scale": 3.5}),
    "klein": ("Flux2Klein", {"guidance_scale": 1}),
    "qwen-edit": ("QwenImageEdit", {"true_cfg_scale": 4, "negative_prompt": " "}),
    "sd-turbo": ("StableDiffusion", {"guidance_scale": 0}),
}


def edit(stages, name, *images, **options):
    inputs = [Text(PROMPT), *(Media(png(image)) for image in images)]
    request = Request(seed=SEED, options=as_options(SIZE | options))
    return list(run_stage(stages(name, "float32", 1), inputs, request))


def by_diffusers(checkpoint, name, kind, **arguments):
    family, published = FAMILIES[name]
    pipeline = getattr(diffusers, f"{family}{kind}Pipeline").from_pipe(checkpoint(name)[1])
    size = {} if (name, kind) == ("sd-turbo", "Img2Img") else SIZE
    generator = torch.Generator().manual_seed(SEED)
    made = pipeline(prompt=PROMPT, image=PHOTO, generator=generator, **size | published | arguments)
    return np.asarray(made.images[0], int)


@pytest.mark.parametrize("name", FAMILIES)
def test_a_mask_gives_the_pixels_of_diffusers(stages, checkpoint, name):
    how = {"num_inference_steps": 2}
    expected = by_diffusers(checkpoint, name, "Inpaint", mask_image=MASK, strength=1, **how)
    made = pixels(edit(stages, name, PHOTO, MASK, mask=True, **how)[-1])
    assert np.abs(made - expected).max() <= 1
    assert np.abs(made - pixels(edit(stages, name, PHOTO, WHOLE, mask=True, **how)[-1])).max() > 5


@pytest.mark.parametrize("name", FAMILIES)
def test_a_strength_gives_the_pixels_of_diffusers_in_fewer_steps(stages, checkpoint, name):
    how = {"num_inference_steps": 4, "strength": 0.5}
    if name in ("klein", "qwen-edit"):
        expected = by_diffusers(checkpoint, name, "Inpaint", mask_image=WHOLE, **how)
    else:
        expected = by_diffusers(checkpoint, name, "Img2Img", **how)
    items = edit(stages, name, PHOTO, previews=True, **how)
    assert np.abs(pixels(items[-1]) - expected).max() <= 1
    progress = [item for item in items if isinstance(item, Progress)]
    assert (progress[-1].done, progress[-1].total) == (2, 2)


def test_a_second_image_is_a_reference_beside_the_mask(stages, checkpoint):
    other, how = ImageOps.mirror(PHOTO), {"num_inference_steps": 1, "strength": 1}
    given = {"mask_image": MASK, "image_reference": other}
    made = edit(stages, "klein", PHOTO, other, MASK, mask=True, **how)[-1]
    expected = by_diffusers(checkpoint, "klein", "Inpaint", **given, **how)
    assert np.abs(pixels(made) - expected).max() <= 1


def test_a_mask_may_be_transparent_as_openais_are_and_of_any_scale(stages):
    cut_out = PHOTO.convert("RGBA")
    cut_out.putalpha(ImageOps.invert(MASK))
    masks = MASK, cut_out, MASK.convert("1").resize((192, 128))
    assert len({edit(stages, "sd-turbo", PHOTO, mask, mask=True)[-1] for mask in masks}) == 1


def test_a_photo_of_another_size_is_redrawn_by_a_model_of_one_step(stages):
    assert pixels(edit(stages, "sd-turbo", PHOTO.resize((301, 77)))[-1]).shape == (64, 96, 3)


@pytest.mark.parametrize(
    ("name", "images", "options", "message"),
    [
        ("klein", [PHOTO.resize((63, 70))], {}, "63x70 is too small to edit: .* 64 pixels"),
        ("klein", [PHOTO, PHOTO.resize((900, 70))], {}, "too narrow"),
        ("klein", [PHOTO, MASK.resize((64, 64))], {"mask": True}, "must have the image's shape"),
        ("klein", [PHOTO, Image.new("L", PHOTO.size)], {"mask": True}, "marks nothing"),
        ("klein", [MASK], {"mask": True}, "must follow the image"),
        ("klein", [PHOTO] * 3, {"strength": 1}, "2 images at most"),
        ("flux", [], {"strength": 0.5}, "needs an image"),
        ("flux", [PHOTO], {"strength": 0}, "from 0.01 to 1"),
        ("sd-turbo", [PHOTO], {"strength": 0.3, "num_inference_steps": 3}, "at least 4 steps"),
        ("wan-ti2v", [PHOTO, MASK], {"mask": True}, "takes no mask"),
        ("wan-ti2v", [PHOTO], {"strength": 0.5}, "takes no strength"),
    ],
)
def test_what_cannot_be_edited_is_refused(stages, name, images, options, message):
    with pytest.raises(InvalidRequest, match=message):
        edit(stages, name, *images, **options)


def test_a_picture_that_only_the_pipeline_refuses_leaves_the_model_loaded(stages, monkeypatch):
    stages("qwen-edit", "float32", 1)
    where = "diffusers.pipelines.qwenimage.pipeline_qwenimage_edit.calculate_dimensions"
    monkeypatch.setattr(where, lambda *_: (3216, 16, None))
    monkeypatch.setattr(Ranks, "stop", lambda _: pytest.fail("the ranks were stopped"))
    with pytest.raises(InvalidRequest, match=r"cannot use the input: .*aspect ratio"):
        edit(stages, "qwen-edit", PHOTO.resize((2010, 10)))
