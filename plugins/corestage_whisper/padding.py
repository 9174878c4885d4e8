"""The kept padding: what lets the encoder skip the silence that fills a clip up to 30 s.

Whisper needs to attend over its padding, but the padding's keys and values hardly depend on the
clip. So they are computed once per model, and each head's are pooled into a few clusters. A
request computes its own audio and a margin. Each cluster then stands in for those of its members
that lie beyond that, by adding the log of their number to its attention score.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from corestage_runtime.network import Array, Network
from corestage_stages import Samples
from corestage_whisper.features import POSITION, POSITIONS, SAMPLE_RATE, log_mel

_MARGIN = 50  # positions (1 s) computed past the end of the audio
_FEWEST = 125  # positions (2.5 s) computed for even the shortest clip
_CLUSTERS = 64  # per head
_ROUNDS = 8  # of k-means


def positions_for(samples: Samples) -> int:
    return min(POSITIONS, max(_FEWEST, len(samples) // POSITION + _MARGIN))


@dataclass(frozen=True)
class Padding:
    kept: Mapping[str, Array]
    """`LAYER.k` and `LAYER.v`: [1, heads, clusters, head size]."""
    beyond: Mapping[str, Array]
    """By layer, [positions + 1, heads, clusters]: the members at or past each position."""

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as saved:
            layers = [name.removesuffix(".beyond") for name in saved if name.endswith(".beyond")]
            kept = {f"{name}.{part}": saved[f"{name}.{part}"] for name in layers for part in "kv"}
            return cls(kept, {name: saved[f"{name}.beyond"] for name in layers})

    def inputs(self, computed: int) -> dict[str, Array]:
        """The graphs' inputs when the first `computed` positions are encoded afresh."""
        inputs = {f"kept.{name}": array for name, array in self.kept.items()}
        for layer, beyond in self.beyond.items():
            with np.errstate(divide="ignore"):  # an empty cluster scores minus infinity
                bias = np.log(beyond[computed], dtype=np.float32)
            inputs[f"{layer}.bias"] = np.pad(bias, ((0, 0), (computed, 0)))[None, :, None]
        return inputs


def calibrate(encoder: Network, config: Mapping[str, Any], path: Path) -> None:
    """Encode one whole window, and save its padding for `Padding.load`."""
    kept, beyond = {}, {}
    for name, half in (("encoder", "encoder"), ("cross", "decoder")):
        heads = config[f"{half}_attention_heads"]
        for i in range(config[f"{half}_layers"]):
            empty = np.zeros((1, heads, 0, config["d_model"] // heads), np.float32)
            kept[f"{name}.{i}.k"] = kept[f"{name}.{i}.v"] = empty
            beyond[f"{name}.{i}"] = np.zeros((POSITIONS + 1, heads, 0), np.uint16)
    mel = log_mel(babble(), config["num_mel_bins"])
    whole = encoder({"mel": mel[None], **Padding(kept, beyond).inputs(POSITIONS)})

    saved: dict[str, Any] = {}
    for layer in beyond:
        keys, values = (whole[f"{layer}.{part}"][:, :, _FEWEST:] for part in "kv")
        members = _cluster(keys[0])
        saved[f"{layer}.k"], saved[f"{layer}.v"] = _means(members, keys), _means(members, values)
        placed = np.pad(members.transpose(2, 0, 1), ((_FEWEST, 1), (0, 0), (0, 0)))
        saved[f"{layer}.beyond"] = placed[::-1].cumsum(axis=0, dtype=np.uint16)[::-1]
    np.savez(path, **saved)


def babble() -> Samples:
    """Two seconds of something like speech: a buzz through moving formants, in syllables."""
    t = np.arange(2 * SAMPLE_RATE) / SAMPLE_RATE

    def sway(centre: float, depth: float, per_second: float) -> Array:
        return centre + depth * np.sin(2 * np.pi * per_second * t)

    pitch, harmonics = sway(120, 30, 0.7), np.arange(1, 40)[:, None]
    formants = (sway(550, 250, 2.3), sway(1600, 600, 1.7), 2700)
    gains = sum(1 / (1 + ((harmonics * pitch - formant) / 90) ** 2) for formant in formants)
    phase = 2 * np.pi * np.cumsum(pitch) / SAMPLE_RATE
    voice = (np.sin(harmonics * phase) * gains / harmonics).sum(axis=0) * sway(0, 1, 2) ** 2
    room = np.random.default_rng(0).normal(0, 1e-3, len(t))
    return np.asarray(0.3 * voice / np.abs(voice).max() + room, np.float32)


def _cluster(keys: Array) -> Array:
    """k-means for each head: [heads, positions, size] -> boolean [heads, clusters, positions]."""
    centres = keys[:, np.linspace(0, keys.shape[1] - 1, _CLUSTERS).astype(int)]
    for _ in range(_ROUNDS):
        distances = (centres**2).sum(axis=2, keepdims=True) - 2 * centres @ keys.mT
        members: Array = distances.argmin(axis=1)[:, None] == np.arange(_CLUSTERS)[:, None]
        centres = _means(members, keys)
    return members


def _means(members: Array, rows: Array) -> Array:
    shares = members / np.maximum(members.sum(axis=2, keepdims=True), 1)
    return np.asarray(shares.astype(np.float32) @ rows)
