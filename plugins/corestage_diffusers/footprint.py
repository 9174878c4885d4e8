"""Estimate the memory that a model and a request need, and refuse what cannot fit.

Mapped weights are left out: when memory is short, the kernel drops them and reads them again.
"""

from corestage_diffusers.request import RenderRequest
from corestage_runtime import Tensors, available_bytes, kernel_names
from corestage_shared.pictures.diffusers_layout import DENOISERS, Checkpoint
from corestage_stages import Overloaded

_ENGINE_FAMILIES = {
    "Flux2Transformer2DModel",
    "FluxTransformer2DModel",
    "QwenImageTransformer2DModel",
    "WanTransformer3DModel",
    "ZImageTransformer2DModel",
}
_LIBRARIES = 600 << 20  # bytes for each rank, once it has imported torch and diffusers
_TORCH_COPIES = 24  # of a block's input that are alive at its peak, counting the hidden features
_ENGINE_COPIES = 11  # FLUX, Z-Image and Wan have 8 to 11, from 4,000 tokens on
_TIMESTEP_COPIES = 11  # more, where every token has a timestep and so a modulation of its own
_TEXT_TOKENS = 512
_IMAGE_TOKENS = 4096  # at most, for each image that an edit refers to
_VAE_COPIES = {False: 8, True: 64}  # of its last layer's output, by whether it is a video's
_PLAIN_VAES = ("AutoencoderKL", "AutoencoderKLFlux2")
_PLAIN_VAE_COPIES = 5  # on the engine, FLUX.2's has 4.5 at 512x512 and 4.1 at 1024x1024
_TILE_PIXELS = {False: 1024 * 1024, True: 256 * 256}


def check_model(checkpoint: Checkpoint, precision: str, ranks: int) -> None:
    needed = ranks * _LIBRARIES
    for name in checkpoint.components.keys() - checkpoint.gguf.keys():
        copied = name in DENOISERS and not _on_engine(checkpoint, name)
        for weight in Tensors.stored(checkpoint.weights(name)).values():
            if weight.ndim != 2:
                needed += 4 * weight.size
            elif copied and precision in ("int8", "int4"):
                needed += weight.size
            elif copied and ranks > 1:
                needed += weight.nbytes
    _require(needed, f"loading {checkpoint.model} in {precision} with {ranks} rank(s)")


def check_request(checkpoint: Checkpoint, request: RenderRequest, multiple: int) -> None:
    """`multiple` is the side of the patch of pixels that one token stands for."""
    config, vae = checkpoint.config("transformer"), checkpoint.config("vae")
    heads = config.get("num_attention_heads", 1) * config.get("attention_head_dim", 320)
    pixels, video = request.width * request.height, request.frames > 0
    tokens = pixels // multiple**2 * (request.frames // 4 + 1)
    tokens += _TEXT_TOKENS + _IMAGE_TOKENS * len(request.images)
    denoising = 4 * _denoiser_copies(checkpoint) * tokens * config.get("dim", heads)
    channels = vae.get("base_dim") or vae.get("block_out_channels", [128])[0]
    at_once = min(pixels, _TILE_PIXELS[video]) if request.tiled else pixels
    copies = _PLAIN_VAE_COPIES if vae.get("_class_name") in _PLAIN_VAES else _VAE_COPIES[video]
    decoding = 4 * copies * channels * at_once + 4 * 3 * 4 * pixels * request.frames
    length = f" in {request.frames} frames" if video else ""
    _require(max(denoising, decoding), f"{request.width}x{request.height}{length}")


def _denoiser_copies(checkpoint: Checkpoint) -> int:
    if not _on_engine(checkpoint, "transformer"):
        return _TORCH_COPIES
    return _ENGINE_COPIES + (_TIMESTEP_COPIES if checkpoint.index.get("expand_timesteps") else 0)


def _on_engine(checkpoint: Checkpoint, name: str) -> bool:
    """As far as can be told without importing torch."""
    kind = checkpoint.config(name).get("_class_name")
    return kind in _ENGINE_FAMILIES and kernel_names()[0] not in ("amx", "portable")


def _require(needed: int, what: str) -> None:
    if needed > (available := available_bytes()):
        figures = f"about {needed / 1e9:.1f} GB of memory, and {available / 1e9:.1f} GB is free"
        raise Overloaded(f"{what} needs {figures}")
