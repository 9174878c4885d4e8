"""One request, checked, with the model's defaults filled in."""

import itertools
import math
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from PIL import Image

from corestage_diffusers.recipes import Recipe
from corestage_shared.pictures.request import (
    FORMATS,
    FPS,
    GUIDANCE,
    LONGEST_SIDE,
    SIDES,
    STEPS,
    chosen_format,
    chosen_frames,
)
from corestage_stages import InvalidRequest, Request, not_found

_UNTILED_PIXELS = {False: 1024 * 1024, True: 512 * 512}  # at most, by whether it is a video
_MOST_REPAINTED = 2  # images: the one to repaint, and one to refer to
_SHAPE_TOLERANCE = 0.02


@dataclass(frozen=True)
class RenderRequest:
    prompt: str
    negative_prompt: str | None
    images: Sequence[Image.Image]
    width: int
    height: int
    frames: int
    """Zero for a picture."""
    fps: int
    steps: int | None
    guidance: float | None
    seed: int
    format: str
    lossless: bool
    previews: bool
    tiled: bool
    step_cache: float
    mask: Image.Image | None = None
    """White where the first image is to be repainted."""
    strength: float | None = None
    """How much of the first image gives way to noise. None if the render starts from noise."""
    tiny_decoder: Path | None = None
    """Its file, if it is to be used."""

    @classmethod
    def of(
        cls,
        request: Request,
        prompt: str,
        images: Sequence[Image.Image],
        how: Recipe,
        tiny_decoder: Path | None = None,
    ) -> Self:
        """With the option `mask`, that is the last of `images`."""
        given, mask = request.options, None
        if request.flag("mask", default=False):
            if len(images) < 2:
                raise InvalidRequest("a mask must follow the image that it marks")
            *images, mask = images
        _check_images(images, how)
        strength = _strength(request, how, images, mask)
        if strength and not mask and not how.strength:  # only its repainting starts from an image
            mask = Image.new("L", images[0].size, "white")
        width, height = _size(request, how, images, within=mask is not None)
        fps = request.integer("fps", how.fps, *FPS)
        frames = chosen_frames(request, fps, video=how.frames > 0) or how.frames
        guidance = request.number("guidance_scale", how.guidance or 0, *GUIDANCE)
        formats = ["mp4"] if frames > 1 else [name for name in FORMATS if frames or name != "mp4"]
        return cls(
            prompt=prompt,
            negative_prompt=given.get("negative_prompt") or how.negative_prompt,
            images=images,
            width=width,
            height=height,
            frames=frames,
            fps=fps,
            steps=_steps(request, how, strength or 1),
            guidance=guidance if "guidance_scale" in given else how.guidance,
            seed=secrets.randbits(32) if request.seed is None else request.seed,
            format=chosen_format(request, formats),
            lossless=request.flag("lossless", default=False),
            previews=request.flag("previews", default=False),
            tiled=request.flag("vae_tiling", width * height > _UNTILED_PIXELS[frames > 0]),
            step_cache=request.number("step_cache", 0, 0, 1),
            mask=mask,
            strength=strength,
            tiny_decoder=tiny_decoder,
        )


def wants_tiny_decoder(request: Request) -> bool:
    if (decoder := request.options.get("decoder", "full").lower()) not in ("full", "tiny"):
        raise not_found("decoder", decoder, ("full", "tiny"))
    return decoder == "tiny"


def _check_images(images: Sequence[Image.Image], how: Recipe) -> None:
    if len(images) not in how.images:
        most = how.images[-1]
        takes = "needs an image to edit" if not images else f"takes {most} image(s) at most"
        raise InvalidRequest(f"this model {takes}")
    for image in images:
        if max(image.size) > how.longest_shape * min(image.size):
            raise InvalidRequest(
                f"the image is too narrow: one side may be {how.longest_shape:g} times the other"
            )
        if min(image.size) < how.shortest_side:
            raise InvalidRequest(
                f"an image of {image.width}x{image.height} is too small to edit: "
                f"each side needs {how.shortest_side} pixels"
            )


def _strength(
    request: Request, how: Recipe, images: Sequence[Image.Image], mask: Image.Image | None
) -> float | None:
    """Also checks that the model can start from these images."""
    if not mask and "strength" not in request.options:
        return how.strength if images else None
    if not how.mask_pipeline:
        raise InvalidRequest(f"this model takes no {'mask' if mask else 'strength'}")
    if not images:
        raise InvalidRequest("strength needs an image to start from")
    if len(images) > _MOST_REPAINTED:
        raise InvalidRequest(f"with a mask or a strength, send {_MOST_REPAINTED} images at most")
    width, height = images[0].size
    if mask and abs(mask.width * height / (mask.height * width) - 1) > _SHAPE_TOLERANCE:
        raise InvalidRequest(
            f"the mask ({mask.width}x{mask.height}) must have the image's shape ({width}x{height})"
        )
    return request.number("strength", 1, 0.01, 1)


def _steps(request: Request, how: Recipe, strength: float) -> int | None:
    """Of the whole schedule, of which only the last `strength` is run."""
    least = next(steps for steps in itertools.count(1) if steps * strength >= 1)
    if "num_inference_steps" not in request.options:
        return how.steps and max(how.steps, least)
    steps = request.integer("num_inference_steps", 0, *STEPS)
    if how.dmd and steps != how.steps:
        raise InvalidRequest(f"this model's sampler has exactly {how.steps} steps")
    if steps < least:
        raise InvalidRequest(f"a strength of {strength:g} needs at least {least} steps")
    return steps


def _size(
    request: Request, how: Recipe, images: Sequence[Image.Image], within: bool
) -> tuple[int, int]:
    """With an image, sides that are not given follow its shape, at the model's usual area.

    `within` rounds those down, for the pipelines that would shrink a larger picture.
    """
    width, height = (request.integer(side, 0, *SIDES) for side in ("width", "height"))
    for name, side in (("width", width), ("height", height)):
        if side % how.multiple:
            near = max(1, round(side / how.multiple)) * how.multiple
            raise InvalidRequest(
                f"{name} must be a multiple of {how.multiple}, such as {near}, "
                f"and {LONGEST_SIDE} at most; the model's own size is {how.width}x{how.height}"
            )
    if not images:
        return width or how.width, height or how.height
    shape = images[0].width / images[0].height
    wide = width or height * shape or math.sqrt(how.width * how.height * shape)

    def fitted(side: float) -> int:
        patches = side / how.multiple
        whole = int(patches) if within and not (width or height) else round(patches)
        return min(LONGEST_SIDE, max(1, whole) * how.multiple)

    return fitted(wide), height or fitted(wide / shape)
