"""Rotary position embeddings, with the scalings that stretch them over a longer context."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from corestage_runtime.arrays import Array
from corestage_stages import InvalidRequest


@dataclass(frozen=True, eq=False)
class Rotary:
    frequencies: Array
    """Radians per position, for each pair of features."""
    gain: float = 1
    long_after: float = math.inf
    """A sequence with more positions than this uses `long_frequencies` for all of them."""
    long_frequencies: Array | None = None

    @classmethod
    def of(cls, config: Mapping[str, Any], head_size: int) -> Self:
        rope = _parameters(config)
        size = int(head_size * rope.get("partial_rotary_factor", 1))
        theta = np.float32(rope.get("rope_theta", 10_000))
        plain = 1 / theta ** (np.arange(0, size, 2, dtype=np.float32) / size)
        match rope["rope_type"]:
            case "default":
                return cls(plain)
            case "linear":
                return cls(plain / rope["factor"])
            case "divisors":  # a GGUF file has the scaling worked out
                return cls(_divided(plain, rope["divisors"]))
            case "llama3":  # long wavelengths are stretched, short ones kept, and the rest blended
                turns = _trained(rope) * plain / (2 * np.pi)
                kept = np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [0, 1])
                return cls(plain * (kept + (1 - kept) / rope["factor"]))
            case "yarn":
                return cls(*_yarn(rope, plain, float(theta)))
            case "longrope" | "su":
                stretch = math.log(max(_factor(rope), 1)) / math.log(_trained(rope))
                gain = rope.get("attention_factor", math.sqrt(1 + stretch))
                short, long = (_divided(plain, rope[f"{n}_factor"]) for n in ("short", "long"))
                return cls(short, gain, _trained(rope), long)
            case other:
                raise InvalidRequest(f"rotary embeddings of type {other!r} are not supported")

    def angles(self, positions: Array, long: Array) -> Array:
        """For each row, its cosines and then its sines. `long` marks the rows of long sequences."""
        frequencies = self.frequencies
        if self.long_frequencies is not None:
            frequencies = np.where(long[:, None], self.long_frequencies, frequencies)
        radians = np.multiply(positions[:, None], frequencies, dtype=np.float32)
        angles: Array = np.concatenate([np.cos(radians), np.sin(radians)], axis=1)
        angles *= self.gain
        return angles


def context_of(config: Mapping[str, Any]) -> int:
    """The most positions that a model takes. Those who turn YaRN on often leave the old limit."""
    rope, stated = _parameters(config), int(config["max_position_embeddings"])
    return (
        max(stated, int(_factor(rope) * _trained(rope))) if rope["rope_type"] == "yarn" else stated
    )


def _parameters(config: Mapping[str, Any]) -> dict[str, Any]:
    """From a transformers config, which has held these keys in several places."""
    rope = {**config, **(config.get("rope_parameters") or config.get("rope_scaling") or {})}
    rope = {key: value for key, value in rope.items() if value is not None}
    return {"rope_type": rope.get("type", "default")} | rope


def _trained(rope: Mapping[str, Any]) -> int:
    return int(rope.get("original_max_position_embeddings") or rope["max_position_embeddings"])


def _factor(rope: Mapping[str, Any]) -> float:
    return float(rope.get("factor") or rope["max_position_embeddings"] / _trained(rope))


def _divided(plain: Array, divisors: list[float]) -> Array:
    if len(divisors) != len(plain):
        raise InvalidRequest(f"{len(divisors)} rotary factors do not fit {len(plain)} frequencies")
    return plain / np.array(divisors, np.float32)


def _yarn(rope: Mapping[str, Any], plain: Array, theta: float) -> tuple[Array, float]:
    """Pairs that turn often within the trained context are kept, and the slowest are stretched."""
    factor, size = _factor(rope), 2 * len(plain)

    def pair_that_turns(times: float) -> float:
        return len(plain) * math.log(_trained(rope) / (2 * math.pi * times), theta)

    def gain(weight: float) -> float:
        return 1 + 0.1 * weight * math.log(max(factor, 1))

    low, high = (pair_that_turns(rope.get(k, n)) for k, n in (("beta_fast", 32), ("beta_slow", 1)))
    if rope.get("truncate", True):
        low, high = math.floor(low), math.ceil(high)
    low, high = max(low, 0), min(high, size - 1)
    stretched = np.clip((np.arange(len(plain)) - low) / max(high - low, 1e-3), 0, 1)
    both = rope.get("mscale") and rope.get("mscale_all_dim")
    usual = gain(rope["mscale"]) / gain(rope["mscale_all_dim"]) if both else gain(1)
    return plain * (1 - stretched + stretched / factor), rope.get("attention_factor", usual)
