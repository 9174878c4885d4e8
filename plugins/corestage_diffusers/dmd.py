"""FastWan's sampler: guess the clean video, add fresh noise, and guess again."""

from typing import Any

import torch
from diffusers import FlowMatchEulerDiscreteScheduler
from torch import Tensor

_TIMESTEPS = (1000, 757, 522)
_TRAINING_SHIFT = 8.0


class DmdScheduler(FlowMatchEulerDiscreteScheduler):  # type: ignore[misc]
    generator: torch.Generator

    def set_timesteps(self, *_: Any, **__: Any) -> None:
        """Each timestep has the noise level of the nearest one in training."""
        trained = FlowMatchEulerDiscreteScheduler(shift=_TRAINING_SHIFT)
        self.timesteps = torch.tensor(_TIMESTEPS)
        nearest = (trained.timesteps - self.timesteps[:, None]).abs().argmin(dim=1)
        self.sigmas = torch.cat([trained.sigmas[nearest], torch.zeros(1)])

    def step(self, flow: Tensor, timestep: Tensor, sample: Tensor, **_: Any) -> tuple[Tensor]:
        index = _TIMESTEPS.index(int(timestep))
        clean, following = sample - self.sigmas[index] * flow, self.sigmas[index + 1]
        # FastVideo and SGLang draw the noise with frames before channels.
        noise = torch.randn(sample.transpose(1, 2).shape, generator=self.generator).transpose(1, 2)
        return ((1 - following) * clean + following * noise,)
