"""One request, checked, with the model's defaults filled in."""

import math
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from PIL import Image

from corestage_diffusers.recipes import Recipe
from corestage_runtime.picture_input import (
    FORMATS,
    FPS,
    GUIDANCE,
    LONGEST_SIDE,
    SIDES,
    STEPS,
    chosen_format,
    chosen_frames,
)
from corestage_stages import InvalidRequest, Request

_UNTILED_PIXELS = {False: 1024 * 1024, True: 512 * 512}  # at most, by whether it is a video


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

    @classmethod
    def of(cls, request: Request, prompt: str, images: Sequence[Image.Image], how: Recipe) -> Self:
        given = request.options
        if len(images) not in how.images:
            most = how.images[-1]
            takes = "needs an image to edit" if not images else f"takes {most} image(s) at most"
            raise InvalidRequest(f"this model {takes}")
        width, height = _size(request, how, images)
        fps = request.integer("fps", how.fps, *FPS)
        frames = chosen_frames(request, fps, video=how.frames > 0) or how.frames
        steps = request.integer("num_inference_steps", how.steps or 1, *STEPS)
        if how.dmd and steps != how.steps:
            raise InvalidRequest(f"this model's sampler has exactly {how.steps} steps")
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
            steps=steps if "num_inference_steps" in given else how.steps,
            guidance=guidance if "guidance_scale" in given else how.guidance,
            seed=secrets.randbits(32) if request.seed is None else request.seed,
            format=chosen_format(request, formats),
            lossless=request.flag("lossless", default=False),
            previews=request.flag("previews", default=False),
            tiled=request.flag("vae_tiling", width * height > _UNTILED_PIXELS[frames > 0]),
            step_cache=request.number("step_cache", 0, 0, 1),
        )


def _size(request: Request, how: Recipe, images: Sequence[Image.Image]) -> tuple[int, int]:
    """With an image, sides that are not given follow its shape, at the model's usual area."""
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
        return min(LONGEST_SIDE, max(1, round(side / how.multiple)) * how.multiple)

    return fitted(wide), height or fitted(wide / shape)
