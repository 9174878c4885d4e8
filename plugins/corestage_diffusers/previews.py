"""Cheap pictures of latents: one linear map to colours, fitted to the model's own VAE."""

from functools import cached_property
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn

_MOSAIC = 8  # tiles on a side
_TILE = 32  # pixels


class Previewer:
    def __init__(self, vae: Any) -> None:
        self._vae = vae

    def picture(self, latents: Tensor, width: int, height: int) -> Image.Image:
        """Of a video, the middle frame."""
        cells = self._as_encoded(latents[0], width, height)
        colours = nn.functional.pad(cells.permute(1, 2, 0), (0, 1), value=1) @ self._to_colours
        return Image.fromarray((127.5 * (colours + 1)).clamp(0, 255).byte().numpy())

    def _as_encoded(self, latents: Tensor, width: int, height: int) -> Tensor:
        """[channels, rows, columns], without the pipeline's packing and scaling."""
        vae, config = self._vae, self._vae.config
        if latents.ndim == 4:
            latents = latents[:, latents.shape[1] // 2]
        if latents.ndim == 2:  # a token for each 2x2 cells
            if hasattr(vae, "bn"):
                latents = latents * (vae.bn.running_var + vae.bn.eps).sqrt() + vae.bn.running_mean
            rows = round((len(latents) * height / width) ** 0.5)
            latents = nn.functional.pixel_shuffle(latents.T.reshape(latents.shape[1], rows, -1), 2)
        if config.get("latents_std"):
            mean, spread = (
                torch.tensor(config[k])[:, None, None] for k in ("latents_mean", "latents_std")
            )
            return latents * spread + mean
        return latents / float(config.get("scaling_factor", 1)) + float(
            config.get("shift_factor") or 0
        )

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
