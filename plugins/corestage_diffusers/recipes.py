"""What each family of models can make, and the settings that its publisher recommends."""

import math
from dataclasses import dataclass, replace

from corestage_shared.pictures.diffusers_layout import Checkpoint


@dataclass(frozen=True)
class Recipe:
    pipeline: str
    """The diffusers class that runs it."""
    steps: int | None = None
    """Like `guidance`, None leaves the choice to that class."""
    guidance: float | None = None
    width: int = 1024
    height: int = 1024
    multiple: int = 16
    """Of which the width and the height must be."""
    frames: int = 0
    """Zero for pictures."""
    fps: int = 16
    images: range = range(1)
    """How many it takes."""
    image_pipeline: str = ""
    """The class that runs it when given an image, if that is another."""
    guidance_argument: str = "guidance_scale"
    negative_prompt: str | None = None
    embedded_guidance: bool = False
    """It reads the guidance as an input, so a step runs the model once however strong that is."""
    dmd: bool = False
    """It was distilled for FastWan's sampler, whose steps are fixed."""
    mask_pipeline: str = ""
    """The class that repaints part of an image, if it has one."""
    strength: float | None = None
    """The default, if it redraws an image. None if it only looks at one."""
    shortest_side: int = 1
    """Of an image, in pixels."""
    longest_shape: float = math.inf
    """How many times an image's one side may be the other."""


# The families for which diffusers has an Img2ImgPipeline and an InpaintPipeline.
_REDRAWING = ("Flux", "ZImage", "QwenImage", *(f"StableDiffusion{v}" for v in ("", "XL", "3")))
_STRENGTH = 0.6


def recipe_for(checkpoint: Checkpoint) -> Recipe:
    recipe = _published(checkpoint)
    if (family := recipe.pipeline.removesuffix("Pipeline")) not in _REDRAWING:
        return recipe
    return replace(
        recipe,
        images=range(2),
        image_pipeline=f"{family}Img2ImgPipeline",
        mask_pipeline=f"{family}InpaintPipeline",
        strength=_STRENGTH,
    )


def _published(checkpoint: Checkpoint) -> Recipe:
    name = str(checkpoint.pipeline)
    match name:
        case "ZImagePipeline":  # the Turbo model differs from the base one only in its schedule
            turbo = checkpoint.config("scheduler", "scheduler_config.json").get("shift") == 3
            return Recipe(name, 8, 0.0) if turbo else Recipe(name)
        case "FluxPipeline":
            dev = checkpoint.config("transformer").get("guidance_embeds")
            return Recipe(name, *((50, 3.5) if dev else (4, 0.0)), embedded_guidance=True)
        case "Flux2KleinPipeline":
            base = Recipe(name, images=range(5), mask_pipeline="Flux2KleinInpaintPipeline")
            base = replace(base, shortest_side=64, longest_shape=8)
            distilled = checkpoint.index.get("is_distilled")
            return replace(base, steps=4, guidance=1.0) if distilled else base
        case "QwenImageEditPipeline":
            how = Recipe(name, 50, 4.0, images=range(1, 2), negative_prompt=" ")
            how = replace(how, mask_pipeline="QwenImageEditInpaintPipeline")
            return replace(how, guidance_argument="true_cfg_scale")
        case "WanPipeline" | "WanDMDPipeline":
            return _wan(checkpoint)
    return _other(checkpoint)


def _wan(checkpoint: Checkpoint) -> Recipe:
    """The class tells only the sampler. Wan2.2-TI2V-5B is the one whose VAE shrinks 16 times."""
    ti2v = checkpoint.config("vae").get("scale_factor_spatial") == 16
    how = Recipe("WanPipeline", 50, 5.0, 832, 480, frames=81)
    if ti2v:
        how = replace(how, width=1280, height=704, multiple=32, frames=121, fps=24)
    if checkpoint.pipeline == "WanDMDPipeline":
        how = replace(how, steps=3, guidance=1.0, dmd=True)
        return how if ti2v else replace(how, height=448, frames=61)
    if checkpoint.index.get("expand_timesteps"):
        return replace(how, images=range(2), image_pipeline="WanImageToVideoPipeline")
    return how


def _other(checkpoint: Checkpoint) -> Recipe:
    name, size = str(checkpoint.pipeline), checkpoint.config("unet").get("sample_size")
    how = Recipe(name, images=range(2), mask_pipeline=name if "Inpaint" in name else "")
    if not isinstance(size, int):
        return how
    how = replace(how, width=8 * size, height=8 * size, multiple=8)
    turbo = "turbo" in checkpoint.model.rstrip("/").rpartition("/")[2].lower()
    return replace(how, steps=1, guidance=0.0) if turbo else how
