"""When each token was said, from the heads whose attention follows the audio."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from corestage_runtime import Array

_SMOOTHING = 7  # positions


def token_starts(scores: Array, skipped: int) -> Array:
    """[heads, tokens, positions] of scores -> the position at which each row takes over.

    The first `skipped` rows count only in the statistics. Changes `scores`.
    """
    scores -= scores.max(axis=2, keepdims=True)
    weights = np.exp(np.maximum(scores, -30, out=scores), out=scores)
    weights /= weights.sum(axis=2, keepdims=True)
    weights -= weights.mean(axis=1, keepdims=True)
    weights /= np.sqrt(np.square(weights).mean(axis=1, keepdims=True)) + 1e-12
    padded = np.pad(weights[:, skipped:].mean(axis=0), ((0, 0), (_SMOOTHING // 2,) * 2), "edge")
    medians = np.sort(sliding_window_view(padded, _SMOOTHING, axis=1))[..., _SMOOTHING // 2]
    return warp(-medians)


def warp(costs: Array) -> Array:
    """Dynamic time warping: the column at which the cheapest path enters each row.

    The path runs from corner to corner, by steps right, down, or both.
    """
    totals = costs.cumsum(axis=1, dtype=float)
    # The cheapest way to a cell is its row's total there, plus the least of these up to there.
    entries, diagonal = np.full(costs.shape, np.inf), np.zeros(costs.shape, bool)
    entries[0, 0] = 0
    for row in range(1, len(costs)):
        above = totals[row - 1] + np.minimum.accumulate(entries[row - 1])
        diagonal[row, 1:] = above[:-1] < above[1:]
        above[1:] = np.minimum(above[:-1], above[1:])
        entries[row] = above + costs[row] - totals[row]
    starts, column = np.zeros(len(costs), int), costs.shape[1] - 1
    for row in range(len(costs) - 1, 0, -1):
        starts[row] = entries[row, : column + 1].argmin()
        column = starts[row] - diagonal[row, starts[row]]
    return starts
