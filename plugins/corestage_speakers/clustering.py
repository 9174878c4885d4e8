"""Decide how many people speak, and which of them says each piece."""

from collections.abc import Sequence

import numpy as np

from corestage_runtime import Array
from corestage_speakers.pieces import Piece, unit

_MOST_PIECES = 4000  # that are clustered: two hours of speech. The rest join the nearest speaker
_CONTEXT = 0.1  # seconds of a piece's own evidence that its context is worth
_ONE_VOICE = 0.45  # clusters this similar are not split to reach a count while small ones will do
_LEAST_SPEECH = 2.0  # seconds that make a speaker
_LEAST_SHARE, _ENOUGH_SPEECH = 0.005, 10.0  # in a long recording, stray sounds add up


def speakers_of(
    pieces: Sequence[Piece], count: int | None, similarity: float
) -> tuple[Array, Array]:
    """A speaker's number for each piece, and each speaker's mean embedding.

    Without a `count`, clusters merge for as long as they have this `similarity`.
    """
    if not pieces:
        return np.zeros(0, int), np.zeros((0, 0))
    evidence = np.stack([piece.evidence for piece in pieces])
    vectors = unit(evidence + _CONTEXT * np.stack([piece.context for piece in pieces]))
    seconds = np.linalg.norm(evidence, axis=1)
    heard = np.flatnonzero(seconds)
    chosen = heard[np.linspace(0, len(heard) - 1, min(len(heard), _MOST_PIECES), dtype=int)]
    groups = _groups(vectors[chosen], seconds[chosen], count, similarity)
    centres = unit(np.stack([evidence[chosen[group]].sum(axis=0) for group in groups]))
    return (vectors @ centres.T).argmax(axis=1), centres


def _groups(vectors: Array, seconds: Array, count: int | None, similarity: float) -> list[Array]:
    """The members of each cluster that has enough speech to be a speaker."""
    least = np.clip(_LEAST_SHARE * seconds.sum(), _LEAST_SPEECH, _ENOUGH_SPEECH)
    merges = _average_linkage(vectors, seconds)
    steps = sum(score >= similarity for score, _, _ in merges)
    if count:
        certain = sum(score >= _ONE_VOICE for score, _, _ in merges)
        last = _last_step_with(count, merges, seconds, least)
        steps = min(last if last >= certain else steps, max(0, len(vectors) - count))
    owners = np.arange(len(vectors))
    for _, kept, joined in merges[:steps]:
        owners[owners == owners[joined]] = owners[kept]
    totals = np.bincount(owners, seconds)
    largest = np.argsort(-totals)[: min(count or (totals >= least).sum() or 1, len(set(owners)))]
    return [np.flatnonzero(owners == owner) for owner in largest]


def _last_step_with(
    count: int, merges: Sequence[tuple[float, int, int]], seconds: Array, least: float
) -> int:
    """The most merges that leave `count` clusters of `least` seconds; -1 if none do."""
    totals, best = seconds.copy(), -1
    for step, (_, kept, joined) in enumerate(merges, 1):
        totals[kept], totals[joined] = totals[kept] + totals[joined], 0
        if (totals >= least).sum() >= count:
            best = step
    return best


def _average_linkage(vectors: Array, weights: Array) -> list[tuple[float, int, int]]:
    """Each merge, best first: its similarity, the cluster that is kept, and the one that joins it.

    The mean cosine between two clusters is the product of their means, so no matrix is kept. A
    chain of nearest neighbours finds the merges in quadratic time.
    """
    means, weights = vectors.copy(), weights.copy()
    merges: list[tuple[float, int, int]] = []
    formed = np.full(len(means), np.inf)  # so that rounding cannot put a merge before its parts
    chain: list[int] = []
    while len(merges) < len(means) - 1:
        chain = chain or [int(weights.argmax())]
        last = chain[-1]
        scores = np.where(weights > 0, means @ means[last], -np.inf)
        scores[last] = -np.inf
        if len(chain) == 1 or scores[chain[-2]] < scores.max() - 1e-6:
            chain.append(int(scores.argmax()))
            continue
        joined, kept = chain.pop(), chain.pop()
        formed[kept] = min(scores[kept], formed[kept], formed[joined])
        merges.append((float(formed[kept]), kept, joined))
        means[kept] = np.average(means[[kept, joined]], axis=0, weights=weights[[kept, joined]])
        weights[kept], weights[joined] = weights[kept] + weights[joined], 0
    return sorted(merges, key=lambda merge: -merge[0])
