"""stable-diffusion.cpp as a peer, on GGUF files that are made from a checkpoint's transformer."""

import json
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save_file

from corestage.bench.rendering import PROMPT, Render
from corestage.bench.suite.measuring import THREADS
from corestage_runtime.weights.tensors import Tensors
from corestage_shared.pictures.diffusers_layout import Checkpoint
from tests.support.diffusion_gguf import write_transformer

PACKAGE = "stable_diffusion_cpp_python"
_QWEN3_VOCABULARY = 151_936


class StableDiffusionCpp:
    def __init__(self, family: str, folder: Path, kind: str) -> None:
        """`kind` is a GGUF type, such as Q8_0."""
        checkpoint = Checkpoint(str(folder))
        stored = Tensors.stored(checkpoint.weights("transformer"))
        tensors = {name: stored.floats(name) for name in stored}
        file = write_transformer(folder.parent / f"{kind}.gguf", family, tensors, kind)
        self._model: dict[str, Any] = {"diffusion_model_path": str(file), "n_threads": THREADS}
        if width := checkpoint.config("transformer").get("joint_attention_dim"):
            self._model["llm_path"] = str(encoder := folder.parent / "qwen3.safetensors")
            save_file(_one_qwen3_layer(width), encoder)

    def __call__(self, options: Mapping[str, str], flash_attention: bool) -> Render:
        """A render of two steps, in a process of its own."""
        names = {"width": "width", "height": "height", "num_frames": "video_frames"}
        asked = {theirs: int(options[ours]) for ours, theirs in names.items() if ours in options}
        model = self._model | {"diffusion_flash_attn": flash_attention}
        python = Path(sys.prefix, PACKAGE, "bin/python")
        arguments = map(json.dumps, (model, {"prompt": PROMPT, "sample_steps": 2, **asked}))
        command = [str(python), "-m", "tests.support.stable_diffusion_peer", *arguments]
        printed = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
        return Render(json.loads(printed.splitlines()[-1]), None)


def _one_qwen3_layer(width: int) -> dict[str, Any]:
    """It has Qwen3's tokenizer and heads built in, and takes a shallow model's last states."""
    layer: dict[str, tuple[int, ...]] = {
        "self_attn.q_proj": (4096, width),
        "self_attn.k_proj": (1024, width),
        "self_attn.v_proj": (1024, width),
        "self_attn.o_proj": (width, 4096),
        "self_attn.q_norm": (128,),
        "self_attn.k_norm": (128,),
        "input_layernorm": (width,),
        "post_attention_layernorm": (width,),
        **{f"mlp.{part}_proj": (width, width) for part in ("gate", "up", "down")},
    }
    shapes = {f"layers.0.{name}": shape for name, shape in layer.items()}
    shapes |= {"embed_tokens": (_QWEN3_VOCABULARY, width), "norm": (width,)}
    random = np.random.default_rng(0)
    return {
        f"model.{name}.weight": random.standard_normal(shape, np.float32) / shape[-1] ** 0.5
        for name, shape in shapes.items()
    }
