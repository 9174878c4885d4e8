"""What each family of models can make, and the settings that its publisher recommends."""

from dataclasses import dataclass, replace

from corestage_runtime.diffusers_layout import Checkpoint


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


def recipe_for(checkpoint: Checkpoint) -> Recipe:
    name, index = str(checkpoint.pipeline), checkpoint.index
    match name:
        case "ZImagePipeline":  # the Turbo model differs from the base one only in its schedule
            turbo = checkpoint.config("scheduler", "scheduler_config.json").get("shift") == 3
            return Recipe(name, 8, 0.0) if turbo else Recipe(name)
        case "FluxPipeline":
            dev = checkpoint.config("transformer").get("guidance_embeds")
            return Recipe(name, *((50, 3.5) if dev else (4, 0.0)), embedded_guidance=True)
        case "Flux2KleinPipeline":
            base = Recipe(name, images=range(5))
            return replace(base, steps=4, guidance=1.0) if index.get("is_distilled") else base
        case "QwenImageEditPipeline":
            how = Recipe(name, 50, 4.0, images=range(1, 2), negative_prompt=" ")
            return replace(how, guidance_argument="true_cfg_scale")
        case "WanDMDPipeline":
            return Recipe("WanPipeline", 3, 1.0, 832, 448, frames=61, dmd=True)
        case "WanPipeline" if index.get("expand_timesteps"):  # Wan2.2-TI2V
            how = Recipe(name, 50, 5.0, 1280, 704, multiple=32, frames=121, fps=24)
            return replace(how, images=range(2), image_pipeline="WanImageToVideoPipeline")
        case "WanPipeline":
            return Recipe(name, 50, 5.0, 832, 480, frames=81)
    side = 8 * size if isinstance(size := checkpoint.config("unet").get("sample_size"), int) else 0
    other = Recipe(name, width=side, height=side, multiple=8) if side else Recipe(name)
    turbo = "turbo" in checkpoint.model.rstrip("/").rpartition("/")[2].lower()
    other = replace(other, images=range(2))
    return replace(other, steps=1, guidance=0.0) if turbo and side else other
