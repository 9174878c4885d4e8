"""What tells one family of chat models from another."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from corestage_runtime import Blocks, Tensors

Config = Mapping[str, Any]


@dataclass(frozen=True)
class Architecture:
    layers: Callable[[Blocks], Blocks]
    complete: Callable[[Config], Config] = lambda config: config
    """Adds what `config.json` leaves to the defaults of transformers."""
    rename: Callable[[Tensors, Config], Tensors] = lambda tensors, config: tensors
    """Gives a checkpoint's tensors Llama's names."""
    embedding_scale: Callable[[Config], float] = lambda config: 1
