"""Images, edits and video, on torch and diffusers."""

import os
from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

from corestage_diffusers import tiny_files
from corestage_runtime import KERNEL_SETTINGS, cache_folder
from corestage_shared.declarations import RENDERING_OPTIONS
from corestage_shared.pictures import diffusers_layout
from corestage_stages import Media, Stage, StageSpec, StageType, Text, Unavailable, hookimpl

_OPTIONS = {
    "strength": "how far to depart from the image, from 0.01 to 1",
    "mask": "true says that the last image marks where to repaint the first: where it is "
    "transparent, or else white",
    "decoder": "full, or tiny for a far faster and rougher one, which also makes the previews",
    "lossless": "true keeps a video's exact pixels, in an MP4 that browsers cannot play",
    "previews": "true sends a small JPEG after each step",
    "vae_tiling": "true decodes in tiles, to save memory; the default depends on the size",
    "step_cache": "above 0, a step reuses the last one's result if that had changed by less",
}
_SETTINGS = KERNEL_SETTINGS | {
    "tp_size": "how many processes share each layer, each on its own cores; 1 by default",
    "sp_size": "how many processes share the tokens, each on its own cores; 1 by default",
    "transformer": "a GGUF file, or owner/repo:Q4_0, to use in place of the model's own",
    "transformer_2": "the same, for a model with a second transformer",
    "lora": "FILE[:WEIGHT] of a LoRA, or a list of those",
    "tiny_decoder": "true downloads the published one for decoder=tiny; or its file",
    "compile": "true passes the transformer's blocks through torch.compile",
}


def _require_extra() -> None:
    if missing := [name for name in ("torch", "diffusers", "transformers") if not find_spec(name)]:
        raise Unavailable(f"{missing[0]} is not installed; run `make install-diffusion`")


def _load(spec: StageSpec) -> Stage[Any]:
    _require_extra()
    # Or torch would keep what it compiles in a temporary folder, which goes with the server.
    os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(cache_folder() / "torch"))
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
            precisions=("auto", "float32", "bfloat16", "int8", "int4"),
            options=RENDERING_OPTIONS | _OPTIONS,
            settings=_SETTINGS,
            weight=4,
        )
    ]


@hookimpl
def corestage_claims(config: Mapping[str, Any]) -> bool:
    return "_diffusers_version" in config


@hookimpl
def corestage_pull(model: str, settings: Mapping[str, str]) -> None:
    _require_extra()
    diffusers_layout.pull(model, settings)
    tiny_files.pull(diffusers_layout.Checkpoint(model), settings.get("tiny_decoder", ""))
