"""Images, edits and video, on torch and diffusers."""

from collections.abc import Mapping
from typing import Any

from corestage_stages import Media, Stage, StageSpec, StageType, Text, hookimpl

_OPTIONS = {
    "negative_prompt": "what to avoid, for models that use guidance",
    "width": "in pixels; the model has a default",
    "height": "in pixels; the model has a default",
    "num_frames": "of a video: one more than a multiple of 4",
    "seconds": "the length of a video, when num_frames is not given",
    "fps": "frames per second of a video",
    "num_inference_steps": "the default is the publisher's",
    "guidance_scale": "the default is the publisher's",
    "format": "png, jpeg or webp; for video, mp4",
    "lossless": "true keeps a video's exact pixels, in an MP4 that browsers cannot play",
    "previews": "true sends a small JPEG after each step",
    "vae_tiling": "true decodes in tiles, to save memory; the default depends on the size",
    "step_cache": "above 0, a step reuses the last one's result if that had changed by less",
}
_SETTINGS = {
    "tp_size": "how many processes share each layer, each on its own cores; 1 by default",
    "compile": "true passes the transformer's blocks through torch.compile",
}


def _load(spec: StageSpec) -> Stage[Any]:
    from corestage_diffusers.checkpoint import require_extra

    require_extra()
    from corestage_diffusers.stage import DiffusionStage

    return DiffusionStage(spec)


@hookimpl
def corestage_stages() -> list[StageType]:
    return [
        StageType(
            kind="diffusion",
            takes=(Text, Media),
            gives=(Media,),
            load=_load,
            precisions=("auto", "float32", "bfloat16", "int8"),
            options=_OPTIONS,
            settings=_SETTINGS,
            weight=4,
        )
    ]


@hookimpl
def corestage_claims(config: Mapping[str, Any]) -> bool:
    return "_diffusers_version" in config


@hookimpl
def corestage_pull(model: str) -> None:
    from corestage_diffusers.checkpoint import pull, require_extra

    require_extra()
    pull(model)
