"""Cut a window of a recording into short pieces of one voice, each with its embedding."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from corestage_runtime import Array
from corestage_speakers.features import SAMPLE_RATE
from corestage_speakers.networks import LONGEST_PIECE, Embedder, Segmenter
from corestage_stages import Samples

_SHORTEST = SAMPLE_RATE // 4  # samples that say anything of a voice
_EDGE = SAMPLE_RATE // 2  # at each end of a turn, where it is not cut
_LULL = SAMPLE_RATE // 8  # over which quietness is judged


@dataclass(frozen=True, eq=False)
class Piece:
    start: float
    end: float
    evidence: Array
    """Its embedding, times the seconds for which nobody else speaks in it. It may be zero."""
    context: Array
    """The mean embedding of all that the segmentation takes for this voice in the window."""


def pieces_of(window: Samples, start: float, segment: Segmenter, embed: Embedder) -> list[Piece]:
    active = segment(window)
    alone = active.sum(axis=0) == 1
    pieces = []
    for voice in active:
        spans = list(_spans(voice, window))
        clean = [window[span][voice[span] & alone[span]] for span in spans]
        heard = {
            i: embed(samples) * (len(samples) / SAMPLE_RATE)
            for i, samples in enumerate(clean)
            if len(samples) >= _SHORTEST
        }
        if not heard:
            continue
        context = unit(np.sum(list(heard.values()), axis=0))
        for i, span in enumerate(spans):
            times = start + span.start / SAMPLE_RATE, start + span.stop / SAMPLE_RATE
            pieces.append(Piece(*times, heard.get(i, np.zeros_like(context)), context))
    return sorted(pieces, key=lambda piece: piece.start)


def unit(vectors: Array) -> Array:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-9))


def _spans(active: Array, window: Samples) -> Iterator[slice]:
    """Each turn, in parts that can be embedded.

    The segmentation misses some changes of speaker, so cuts are made where it is quietest.
    """
    for start, end in np.flatnonzero(np.diff(active, prepend=False, append=False)).reshape(-1, 2):
        yield from _parts(window, int(start), int(end))


def _parts(window: Samples, start: int, end: int) -> Iterator[slice]:
    if end - start <= LONGEST_PIECE:
        yield slice(start, end)
        return
    energy = np.cumsum(window[start + _EDGE : end - _EDGE] ** 2, dtype=float)
    cut = start + _EDGE + int((energy[_LULL:] - energy[:-_LULL]).argmin()) + _LULL // 2
    yield from _parts(window, start, cut)
    yield from _parts(window, cut, end)
