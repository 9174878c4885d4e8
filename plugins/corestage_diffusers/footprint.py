"""Estimate the memory that a model and a request need, and refuse what cannot fit.

Mapped weights are left out: when memory is short, the kernel drops them and reads them again.
"""

from corestage_diffusers.request import RenderRequest
from corestage_runtime.diffusers_layout import DENOISERS, Checkpoint
from corestage_runtime.machine.memory import available_bytes
from corestage_runtime.weights.tensors import Tensors
from corestage_stages import Overloaded

_LIBRARIES = 600 << 20  # bytes for each rank, once it has imported torch and diffusers
_COPIES = 24  # of a block's input that are alive at its peak, counting the feed-forward layer's
_TEXT_TOKENS = 512
_IMAGE_TOKENS = 4096  # at most, for each image that an edit refers to
_VAE_COPIES = {False: 8, True: 64}  # of its last layer's output, by whether it is a video's
_TILE_PIXELS = {False: 1024 * 1024, True: 256 * 256}


def check_model(checkpoint: Checkpoint, precision: str, ranks: int) -> None:
    needed = ranks * _LIBRARIES
    for name in checkpoint.components:
        for weight in Tensors.stored(checkpoint.weights(name)).values():
            if weight.ndim != 2:
                needed += 4 * weight.size
            elif name in DENOISERS and precision == "int8":
                needed += weight.size
            elif name in DENOISERS and ranks > 1:
                needed += weight.nbytes
    _require(needed, f"loading {checkpoint.model} in {precision} with {ranks} rank(s)")


def check_request(checkpoint: Checkpoint, request: RenderRequest, multiple: int) -> None:
    """`multiple` is the side of the patch of pixels that one token stands for."""
    config, vae = checkpoint.config("transformer"), checkpoint.config("vae")
    heads = config.get("num_attention_heads", 1) * config.get("attention_head_dim", 320)
    pixels, video = request.width * request.height, request.frames > 0
    tokens = pixels // multiple**2 * (request.frames // 4 + 1)
    tokens += _TEXT_TOKENS + _IMAGE_TOKENS * len(request.images)
    denoising = 4 * _COPIES * tokens * config.get("dim", heads)
    channels = vae.get("base_dim") or vae.get("block_out_channels", [128])[0]
    at_once = min(pixels, _TILE_PIXELS[video]) if request.tiled else pixels
    decoding = 4 * _VAE_COPIES[video] * channels * at_once + 4 * 3 * 4 * pixels * request.frames
    length = f" in {request.frames} frames" if video else ""
    _require(max(denoising, decoding), f"{request.width}x{request.height}{length}")


def _require(needed: int, what: str) -> None:
    if needed > (available := available_bytes()):
        figures = f"about {needed / 1e9:.1f} GB of memory, and {available / 1e9:.1f} GB is free"
        raise Overloaded(f"{what} needs {figures}")
