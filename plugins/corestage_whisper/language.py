"""Which language a window is in, and where in it the language changes.

Nothing here yields `Work`. So each window of a batch has its language before the next one begins,
and the size of the batch changes nothing.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from itertools import pairwise

import numpy as np

from corestage_runtime import Array, Window
from corestage_whisper.encoder import Encoded
from corestage_whisper.features import POSITION
from corestage_whisper.model import Reading, Whisper

_PAUSE = 7  # frames (0.2 s) between two phrases
_HIDDEN = -30.0  # added to the attention scores of positions that are not to be heard
_CARRIES_ON = 1.0  # nats for the last phrase's language, among those that the window clearly has


def detect(model: Whisper, audio: Encoded, seconds: float, expected: str) -> tuple[str, float]:
    """The language, and its lead over the next in nats. The expected one has a head start."""
    (scores,) = _scores(model, [audio])
    return _leader(scores, expected, _head_start(seconds))


def split(model: Whisper, window: Window, audio: Encoded, language: str) -> list[Window]:
    """Cut a window that is mostly in `language` at each pause where the language changes."""
    voiced = np.flatnonzero(window.speech)
    runs = np.split(voiced, np.flatnonzero(np.diff(voiced) > _PAUSE) + 1)
    if len(runs) == 1:
        return [window]
    phrases = [range(run[0], run[-1] + 1) for run in runs]
    scores = _scores(model, [_only(audio, phrase) for phrase in phrases])
    clear = {
        _leader(own, language, _head_start(len(phrase) / Window.PER_SECOND))[0]
        for phrase, own in zip(phrases, scores, strict=True)
    }
    spoken = [""]
    for own in scores:
        among = {code: own[code] for code in sorted(clear)}
        spoken.append(_leader(among, spoken[-1], _CARRIES_ON)[0])
    cuts = [
        (before.stop + after.start) // 2
        for (before, after), (old, new) in zip(pairwise(phrases), pairwise(spoken[1:]), strict=True)
        if old != new
    ]
    return [window.part(*frames) for frames in pairwise([0, *cuts, len(window.speech)])]


def _head_start(seconds: float) -> float:
    """In nats. A few words say little."""
    return 2 + 6 / seconds


def _leader(scores: dict[str, float], favoured: str, by: float) -> tuple[str, float]:
    scores = {code: score + by * (code == favoured) for code, score in scores.items()}
    first, *others = sorted(scores, key=scores.__getitem__, reverse=True)
    return first, scores[first] - (scores[others[0]] if others else -np.inf)


def _only(audio: Encoded, frames: range) -> Encoded:
    """With the rest of the sound hidden, the decoder judges a phrase much as if it stood alone."""
    cache = copy(audio.cache)
    bias: Array = np.zeros(cache.length) if cache.bias is None else cache.bias.copy()
    bias[: frames.start * Window.FRAME // POSITION] = _HIDDEN
    bias[frames.stop * Window.FRAME // POSITION : audio.audio.stop] = _HIDDEN
    cache.set_bias(bias)
    return replace(audio, cache=cache)


def _scores(model: Whisper, sounds: Sequence[Encoded]) -> list[dict[str, float]]:
    start, ids = [model.vocabulary.start], model.vocabulary.language_ids
    rows = model.read([Reading(model, one, model.decoder.new_cache(1), start) for one in sounds])
    return [{code: float(row[i]) for code, i in ids.items()} for row in rows if row is not None]
