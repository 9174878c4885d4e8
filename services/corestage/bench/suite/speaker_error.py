"""Score speakers' labels against the truth, pairing names in the way that agrees best."""

from collections.abc import Sequence
from itertools import permutations

import numpy as np

from corestage.bench.suite.mixtures import Turn
from corestage_runtime.arrays import Array


def right_words(truth: Sequence[Turn], words: Sequence[Turn]) -> int:
    """A word is right if its speaker talks at its middle or, where nobody does, talks nearest."""
    middles = np.array([(word.start + word.end) / 2 for word in words])
    away = np.array([np.maximum(t.start - middles, middles - t.end).clip(0) for t in truth])
    nearest = away == away.min(axis=0)
    return _agreement(
        _by_speaker(truth, nearest), _by_speaker(words, np.eye(len(words), dtype=bool))
    )


def _by_speaker(turns: Sequence[Turn], marks: Array) -> Array:
    speakers = np.array([turn.speaker for turn in turns])
    return np.array([marks[speakers == name].any(axis=0) for name in set(speakers)])


def _agreement(true: Array, found: Array) -> int:
    """Both are [speakers, moments]."""
    shared = true.astype(int) @ found.T
    if len(true) > len(found):
        shared = shared.T
    rows, columns = shared.shape
    return max(int(shared[range(rows), p].sum()) for p in permutations(range(columns), rows))


def diarization_error(truth: Sequence[Turn], found: Sequence[Turn]) -> tuple[int, int]:
    """Hundredths of a second that are missed, extra or another's, and those of all the speech.

    Overlap counts once for each speaker, and no margin is forgiven around a change.
    """
    times = np.arange(0, max(turn.end for turn in (*truth, *found)), 0.01)
    true, given = (
        _by_speaker(turns, np.array([(t.start <= times) & (times < t.end) for t in turns]))
        for turns in (truth, found)
    )
    most = np.maximum(true.sum(axis=0), given.sum(axis=0)).sum()
    return int(most) - _agreement(true, given), int(true.sum())
