"""Cheap pictures of latents: one linear map to colours, fitted to the model's own VAE."""

from functools import cached_property
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn

from corestage_diffusers.latents import Scaling, as_image

_MOSAIC = 8  # tiles on a side
_TILE = 32  # pixels


class Previewer:
    def __init__(self, vae: Any) -> None:
        self._vae = vae

    def picture(self, latents: Tensor) -> Image.Image:
        """From [channels, frames, rows, columns], as the denoiser scales them."""
        cells = Scaling(self._vae).for_vae(latents[:, latents.shape[1] // 2, None])[:, 0]
        colours = nn.functional.pad(cells.permute(1, 2, 0), (0, 1), value=1) @ self._to_colours
        return as_image(colours)

    @cached_property
    def _to_colours(self) -> Tensor:
        """[channels + 1, 3], by ridge regression on a mosaic of random colours."""
        tiles = torch.rand(1, 3, _MOSAIC, _MOSAIC, generator=torch.Generator().manual_seed(0))
        mosaic = nn.functional.interpolate(2 * tiles - 1, scale_factor=_TILE, mode="bilinear")
        in_time = "z_dim" in self._vae.config
        cells = self._vae.encode(mosaic[:, :, None] if in_time else mosaic).latent_dist.mode()
        colours = nn.functional.adaptive_avg_pool2d(mosaic, cells.shape[-1])[0].flatten(1).T
        known = nn.functional.pad(cells[0].flatten(1).T, (0, 1), value=1)
        gram = known.T @ known
        ridge = 1e-3 * gram.diagonal().diag()
        fitted: Tensor = torch.linalg.solve(gram + ridge, known.T @ colours)
        return fitted
