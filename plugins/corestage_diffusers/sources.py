"""What a component's weights are made from: its tensors, and the changes that LoRAs make."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from torch import Tensor

from corestage_runtime import Array, Quantized


@dataclass(frozen=True)
class Source:
    files: Sequence[Path]
    tensors: Mapping[str, Array | Quantized]
    """With diffusers' names and shapes."""


@dataclass(frozen=True)
class LowRank:
    """A layer's weight is increased by `up @ down`, which is never multiplied out."""

    down: Tensor
    """float32 [rank, inputs]."""
    up: Tensor
    """float32 [outputs, rank]."""
