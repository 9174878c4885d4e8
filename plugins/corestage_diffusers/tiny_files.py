"""Find the tiny decoder that was published for a model's latents, or that the stage was given."""

import re
from pathlib import Path

from corestage_runtime import model_files
from corestage_shared.pictures.diffusers_layout import Checkpoint
from corestage_stages import InvalidRequest, Unavailable

_DIFFUSERS = "diffusion_pytorch_model.safetensors"
# By the start of the pipeline's class: a hub repository and its file. The first match counts.
_PUBLISHED = {
    "Flux2": ("madebyollin/taef2", "taef2.safetensors"),
    "Flux|ZImage": ("madebyollin/taef1", _DIFFUSERS),
    "StableDiffusion3": ("madebyollin/taesd3", _DIFFUSERS),
    "StableDiffusionXL": ("madebyollin/taesdxl", _DIFFUSERS),
    "StableDiffusion": ("madebyollin/taesd", _DIFFUSERS),
}
# By the channels of Wan's or Qwen-Image's latents. Their author has no hub repository for these.
_OF_WAN = {
    16: ("lightx2v/Autoencoders", "taew2_1.safetensors"),
    48: ("lightx2v/Autoencoders", "taew2_2.safetensors"),
}


def pull(checkpoint: Checkpoint, setting: str) -> None:
    if setting.lower() != "true":
        return
    repository, name = _published(checkpoint)
    try:
        model_files.pull(repository, [name])
    except Unavailable as error:  # whose advice is for whole models
        cause = str(error).partition(", then run")[0]
        raise Unavailable(f"{cause}, or give the tiny decoder's file") from error


def require(checkpoint: Checkpoint, setting: str) -> Path:
    """`setting` is the stage's `tiny_decoder`. Never connects."""
    if setting.lower() not in ("", "false", "true"):
        if not Path(setting).is_file():
            raise InvalidRequest(f"found no file {setting}, which tiny_decoder names")
        return Path(setting)
    repository, name = _published(checkpoint)
    if path := model_files.find(repository, name):
        return path
    raise InvalidRequest(
        f"the tiny decoder ({name} of {repository}) is not downloaded; "
        "set tiny_decoder = true in the stage's settings, and run `corestage pull`"
    )


def _published(checkpoint: Checkpoint) -> tuple[str, str]:
    pipeline, channels = str(checkpoint.pipeline), checkpoint.config("vae").get("z_dim")
    if pipeline.startswith(("Wan", "QwenImage")) and channels in _OF_WAN:
        return _OF_WAN[channels]
    for start, published in _PUBLISHED.items():
        if re.match(start, pipeline):
            return published
    raise InvalidRequest(f"no tiny decoder is known for a {pipeline}")
