"""Latents as a denoiser has them, and as its VAE does."""

from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn


def unpacked(latents: Tensor, width: int, height: int) -> Tensor:
    """[channels, frames, rows, columns], from one picture's or video's in any pipeline."""
    if latents.ndim == 2:  # a token for each 2x2 cells
        tokens, near = len(latents), (len(latents) * height / width) ** 0.5
        rows = min(
            (n for n in range(1, tokens + 1) if tokens % n == 0), key=lambda n: abs(n - near)
        )
        latents = nn.functional.pixel_shuffle(latents.T.reshape(latents.shape[1], rows, -1), 2)
    return latents if latents.ndim == 4 else latents[:, None]


def as_image(colours: Tensor) -> Image.Image:
    """From [rows, columns, 3], between -1 and 1."""
    return Image.fromarray((127.5 * (colours + 1)).clamp(0, 255).byte().contiguous().numpy())


class Scaling:
    """Pipelines bring a VAE's latents near zero mean and unit spread. Shapes are as `unpacked`."""

    def __init__(self, vae: Any) -> None:
        config = vae.config
        if hasattr(vae, "bn"):  # FLUX.2's differ for each of 2x2 cells
            mean, spread = vae.bn.running_mean, (vae.bn.running_var + vae.bn.eps).sqrt()
            self._mean, self._spread = mean.view(-1, 1, 2, 2), spread.view(-1, 1, 2, 2)
            return
        mean = torch.tensor(config.get("latents_mean") or config.get("shift_factor") or 0.0)
        spread = torch.tensor(config.get("latents_std") or 1.0) / config.get("scaling_factor", 1)
        self._mean, self._spread = mean.view(-1, 1, 1, 1), spread.view(-1, 1, 1, 1)

    def for_vae(self, latents: Tensor) -> Tensor:
        return latents * _tiled(self._spread, latents) + _tiled(self._mean, latents)

    def for_denoiser(self, latents: Tensor) -> Tensor:
        return (latents - _tiled(self._mean, latents)) / _tiled(self._spread, latents)


def _tiled(values: Tensor, latents: Tensor) -> Tensor:
    return values.tile(latents.shape[2] // values.shape[2], latents.shape[3] // values.shape[3])
