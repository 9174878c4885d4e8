"""The kept padding: what lets the encoder skip the silence that fills a clip up to 30 s.

Whisper needs to attend over its padding, but the padding's keys and values hardly depend on the
clip. So they are computed once per model, and each head's are pooled into a few clusters. A
request computes its own audio and a margin. Each cluster then stands in for those of its members
that lie beyond that, by adding the log of their number to its attention score.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from corestage_runtime.arrays import Array
from corestage_runtime.native import HEAD
from corestage_runtime.transformer import KEYS, VALUES, KVCache
from corestage_stages import Samples
from corestage_whisper.features import POSITION, POSITIONS, SAMPLE_RATE

_MARGIN = 50  # positions (1 s) computed past the end of the audio
_FEWEST = 125  # positions (2.5 s) computed for even the shortest clip
_CLUSTERS = HEAD  # per head: one page of a cache
_ROUNDS = 8  # of k-means


def positions_for(samples: Samples) -> int:
    return min(POSITIONS, max(_FEWEST, len(samples) // POSITION + _MARGIN))


@dataclass(frozen=True)
class Padding:
    kept: Mapping[str, Array]
    """What `pool` made of the encoder's caches and of the decoder's `cross` cache."""

    def lend(self, cache: KVCache, name: str, layers: slice, computed: int) -> None:
        """Fill an empty cache's first page with what lies beyond the `computed` positions."""
        cache.write_first_pages(self.kept[f"{name}.pages"][layers])
        labels = self.kept[f"{name}.labels"][layers, :, computed - _FEWEST :]
        firsts = _CLUSTERS * np.arange(labels[..., 0].size).reshape(*labels.shape[:2], 1)
        members = np.bincount((firsts + labels).ravel(), minlength=_CLUSTERS * firsts.size)
        with np.errstate(divide="ignore"):  # an empty cluster scores minus infinity
            cache.bias = np.log(members, dtype=np.float32).reshape(*labels.shape[:2], _CLUSTERS)
        cache.length = _CLUSTERS


def pool(name: str, layers: Sequence[KVCache]) -> Iterator[tuple[str, Array]]:
    """Cluster the padding of a whole window, given a cache for each layer."""
    pages, labels = [], []
    for cache in layers:
        keys, values = (cache.read(part)[0, :, _FEWEST:] for part in (KEYS, VALUES))
        members = _cluster(keys)
        pages.append(np.stack([_means(members, keys).mT, _means(members, values)], axis=1))
        labels.append(members.argmax(axis=1))
    yield f"{name}.pages", np.array(pages)  # [layers, heads, 2, HEAD, HEAD]
    yield f"{name}.labels", np.array(labels, np.uint8)  # [layers, heads, positions]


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
