"""Build a model's kept padding, and check it against the full window."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from corestage_runtime import Array
from corestage_stages import Samples
from corestage_whisper.babble import babble
from corestage_whisper.clustering import squared_distances, ward
from corestage_whisper.encoder import Encoder
from corestage_whisper.padding import FEWEST, Layout, Padding, full_window, positions_for

log = logging.getLogger(__name__)

_CLUSTER_COUNTS = (128, 256, 384, 512)  # tried in turn. More would save too little
_TOLERANCE = 0.015  # nats for each token. Rounding to int8 alone gives up to 0.01

Predict = Callable[[Samples, Layout], Array]
"""The decoder's log-probabilities along a fixed text: [tokens, vocabulary]."""


def calibrate(encoder: Encoder, predict: Predict) -> Padding | None:
    """The smallest padding that passes, on sounds unlike the one that it was made from."""
    probes = [babble(1, peak=0.8, noise=0.03, seed=1), babble(6, peak=0.02, seed=2)]
    expected = [predict(probe, full_window()) for probe in probes]

    def worst_divergence(padding: Padding) -> float:
        found = [predict(probe, padding.layout(positions_for(probe))) for probe in probes]
        return float(np.max([divergence(*pair) for pair in zip(expected, found, strict=True)]))

    for count, candidates in _candidates(encoder):
        divergences = {padding: worst_divergence(padding) for padding in candidates}
        best = min(divergences, key=divergences.__getitem__)
        kind = "plain" if best.corrections is None else "corrected"
        log.info("%d %s landmarks diverge by %.4f nats", count, kind, divergences[best])
        if divergences[best] <= _TOLERANCE:
            return best
    log.warning("this model needs all of its padding, so a short clip takes as long as 30 s")
    return None


def _candidates(encoder: Encoder) -> Iterator[tuple[int, list[Padding]]]:
    """With and without corrections, which do harm where the padding depends much on the clip."""
    sound = babble()
    states = _full_states(encoder, sound)
    distances = np.asarray(sum(_distances(layer[FEWEST:]) for layer in states))
    for count in _CLUSTER_COUNTS:
        clusters = ward(distances, count)
        to_own_cluster = distances.sum(axis=1, where=clusters[:, None] == clusters)
        order = to_own_cluster.argsort(kind="stable")
        padding = Padding(FEWEST + order, clusters[order])
        corrections = _corrections(encoder, sound, padding.layout(FEWEST), states)
        yield count, [padding, replace(padding, corrections=corrections)]


def _full_states(encoder: Encoder, sound: Samples) -> list[Array]:
    """[positions, width] after each layer."""
    layout, states = full_window(), []
    x = encoder.embed(sound, layout)
    for i in range(encoder.depth):
        encoder.run_layer(i, x, layout)
        states.append(x.copy())
    return states


def _distances(states: Array) -> Array:
    """Between normalised positions. Every feature counts alike, or a few outliers would decide."""
    for axis in (1, 0):
        states = states - states.mean(axis, keepdims=True)
        states /= states.std(axis, keepdims=True) + 1e-12
    return squared_distances(states)


def _corrections(encoder: Encoder, sound: Samples, layout: Layout, states: list[Array]) -> Array:
    """What brings the landmarks back to their `states` in the full window, after each layer."""
    x, corrections = encoder.embed(sound, layout), []
    for i, layer in enumerate(states):
        encoder.run_layer(i, x, layout)
        wanted = layer[layout.positions[layout.leading :]]
        corrections.append(wanted - x[layout.leading :])
        x[layout.leading :] = wanted
    return np.array(corrections)


def divergence(expected: Array, found: Array) -> float:
    """Kullback and Leibler's, for the mean token."""
    return float((np.exp(expected) * (expected - found)).sum(axis=1).mean())
