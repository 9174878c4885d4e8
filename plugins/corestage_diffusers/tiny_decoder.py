"""Ollin Boer Bohan's tiny decoders: TAESD's kind for pictures, and TAEHV's for Wan's latents.

Both are three levels of three residual blocks, each level followed by a doubling. They read latents
as the denoiser scales them. Layers are numbered as in their files.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from diffusers.models.autoencoders.vae import DecoderOutput
from PIL import Image
from torch import Tensor
from torch.nn import functional

from corestage_diffusers.latents import Scaling, as_image
from corestage_runtime import Tensors
from corestage_stages import InvalidRequest

_LEVELS, _BLOCKS = 3, 3
_FRAMES = 4  # that a video's latent stands for, except the first
_NORM_GROUPS = 4
_PREVIEW = (512, 512)  # pixels, at most


class TinyDecoder:
    def __init__(self, vae: Any, file: Path) -> None:
        self._vae, self._scaling, self._video = vae, Scaling(vae), "z_dim" in vae.config
        tensors, prefix = Tensors.stored([file]), "decoder." if self._video else "decoder.layers."
        self._weights = {
            name.removeprefix(prefix): torch.tensor(tensors.floats(name))
            for name in tensors
            if name.startswith(prefix)
        }
        channels = vae.config.get("z_dim") or vae.config.get("latent_channels", 0)
        try:
            self._decoded(torch.zeros(channels, 1, 2, 2))
        except (KeyError, RuntimeError):
            raise InvalidRequest(f"{file.name} is not a tiny decoder for this model") from None

    def picture(self, latents: Tensor) -> Image.Image:
        """A preview, from [channels, frames, rows, columns]. Of a video, the middle frame."""
        middle = latents.shape[1] // 2
        last = self._decoded(latents[:, max(0, middle - 1) : middle + 1])[:, -1]
        image = as_image(last.permute(1, 2, 0))
        image.thumbnail(_PREVIEW)
        return image

    @contextmanager
    def in_place_of_vae(self) -> Iterator[None]:
        def decode(latents: Tensor, return_dict: bool = True, **_: object) -> Any:
            frames = latents[0] if self._video else latents[0, :, None]
            made = self._decoded(self._scaling.for_denoiser(frames))[None]
            made = made if self._video else made[:, :, 0]
            return DecoderOutput(made) if return_dict else (made,)

        self._vae.decode = decode
        try:
            yield
        finally:
            del self._vae.decode

    def _decoded(self, latents: Tensor) -> Tensor:
        """[channels, frames, rows, columns] -> [3, frames, height, width], between -1 and 1."""
        frames = (3 * torch.tanh(frame[None] / 3) for frame in latents.unbind(1))
        made = _video(self._weights, frames) if self._video else [_picture(self._weights, *frames)]
        return torch.cat(made).mul_(2).sub_(1).clamp_(-1, 1).transpose(0, 1)


def _picture(weights: Mapping[str, Tensor], x: Tensor) -> Tensor:
    x = _convolve(weights, "0", x).relu_()
    for first in range(2, 2 + 5 * _LEVELS, 5):
        for block in range(first, first + _BLOCKS):
            if f"{block}.pool.0.weight" in weights:  # FLUX.2's, which sees the whole picture
                norm = weights[f"{block}.pool.1.weight"], weights[f"{block}.pool.1.bias"]
                wide = _convolve(weights, f"{block}.pool.0", x)
                wide = functional.group_norm(wide, _NORM_GROUPS, *norm).relu_()
                x = x + _convolve(weights, f"{block}.pool.3", wide)
            x = _block(weights, block, x, x)
        x = _convolve(weights, f"{first + 4}", functional.interpolate(x, scale_factor=2))
    return _convolve(weights, "18", _block(weights, 17, x, x))


def _video(weights: Mapping[str, Tensor], latents: Iterable[Tensor]) -> list[Tensor]:
    """A frame at a time passes through every level, so memory does not grow with their number."""
    frames: Iterable[Tensor] = (_convolve(weights, "1", latent).relu_() for latent in latents)
    for level in range(_LEVELS):
        frames = _video_level(weights, 3 + 6 * level, frames, growth=2 if level else 1)
    made = [_convolve(weights, "22", frame.relu_()) for frame in frames][_FRAMES - 1 :]
    patch = round((made[0].shape[1] / 3) ** 0.5)
    return [functional.pixel_shuffle(frame, patch) for frame in made]


def _video_level(
    weights: Mapping[str, Tensor], first: int, frames: Iterable[Tensor], growth: int
) -> Iterator[Tensor]:
    """Each block also reads what it was given for the frame before. Each frame gives `growth`."""
    before: dict[int, Tensor] = {}
    for x in frames:
        for block in range(first, first + _BLOCKS):
            past, before[block] = before.get(block, torch.zeros_like(x)), x
            x = _block(weights, block, torch.cat([x, past], 1), x)
        grown = _convolve(weights, f"{first + 4}.conv", x).split(x.shape[1], 1)[-growth:]
        for frame in grown:
            yield _convolve(weights, f"{first + 5}", functional.interpolate(frame, scale_factor=2))


def _block(weights: Mapping[str, Tensor], number: int, x: Tensor, residual: Tensor) -> Tensor:
    for layer in (0, 2):
        x = _convolve(weights, f"{number}.conv.{layer}", x).relu_()
    return _convolve(weights, f"{number}.conv.4", x).add_(residual).relu_()


def _convolve(weights: Mapping[str, Tensor], name: str, x: Tensor) -> Tensor:
    x = x.contiguous(memory_format=torch.channels_last)
    return functional.conv2d(x, weights[f"{name}.weight"], weights.get(f"{name}.bias"), 1, "same")
