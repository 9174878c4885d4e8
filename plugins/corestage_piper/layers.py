"""The convolutions of a flow or a decoder, packed for the engine."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from corestage_runtime import Array, Convolution, Filters, InputActivation, Pool


class Layers:
    def __init__(self, pool: Pool, tensors: Mapping[str, Array]) -> None:
        self._pool, self._tensors = pool, tensors
        self.layout: Any = json.loads(tensors["layout"].tobytes())
        """Of a flow, each coupling's depth. Of a decoder, names by level, block and unit."""

    def convolution(self, name: str, activation: InputActivation = "identity") -> Convolution:
        filters, dilation = Filters.read(self._tensors, name), self._tensors[f"{name}.dilation"]
        return Convolution(self._pool, filters, activation, dilation=dilation.item())

    def condition(self, name: str, speaker: int) -> Array | None:
        """What a speaker adds to this layer's bias. None for a voice with one speaker."""
        if "speakers" not in self._tensors:
            return None
        weight, bias = (self._tensors[f"{name}.condition.{part}"] for part in ("weight", "bias"))
        return np.asarray(np.einsum("oi,i", weight, self._tensors["speakers"][speaker]) + bias)
