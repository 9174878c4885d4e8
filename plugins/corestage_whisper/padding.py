"""The kept padding: what lets the encoder skip most of the silence that fills a clip up to 30 s.

Whisper uses its padding as working space, and large models keep such things as the language
there, so it must be computed with each clip. But many of its positions do the same work. They are
clustered once per model, and a request computes its audio, a margin, and one landmark for each
cluster. A landmark stands in for the rest of its cluster by adding the log of their number to its
attention score (proportional attention, as in token merging).
"""

from dataclasses import dataclass

import numpy as np

from corestage_runtime import Array
from corestage_stages import Samples
from corestage_whisper.features import POSITION, POSITIONS

FEWEST = 125  # positions (2.5 s) computed for even the shortest clip
_MARGIN = 50  # positions (1 s) computed past the end of the audio


def positions_for(samples: Samples) -> int:
    return min(POSITIONS, max(FEWEST, len(samples) // POSITION + _MARGIN))


@dataclass(frozen=True, eq=False)
class Layout:
    """The rows that the encoder computes."""

    leading: int
    """How many of them are simply the window's first positions. Landmarks follow."""
    positions: Array
    bias: Array | None = None
    """For each row, the log of the number of positions that it stands for."""
    corrections: Array | None = None
    """[layers, landmarks, width], added to the landmarks after each layer."""


def full_window() -> Layout:
    return Layout(POSITIONS, np.arange(POSITIONS))


@dataclass(frozen=True, eq=False)
class Padding:
    positions: Array
    """All from `FEWEST` on. The more typical of its cluster one is, the earlier it comes."""
    clusters: Array
    """The cluster of each."""
    corrections: Array | None = None
    """[layers, clusters, width]: what a layer's result lacks when only landmarks are computed."""

    def layout(self, leading: int) -> Layout:
        """Each cluster's landmark is its most typical member beyond the `leading` positions."""
        beyond = self.positions >= leading
        clusters, firsts, sizes = np.unique(
            self.clusters[beyond], return_index=True, return_counts=True
        )
        positions = np.concatenate([np.arange(leading), self.positions[beyond][firsts]])
        bias = np.concatenate([np.zeros(leading), np.log(sizes)])
        corrections = None if self.corrections is None else self.corrections[:, clusters]
        return Layout(leading, positions, bias, corrections)
