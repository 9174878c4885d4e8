"""Parakeet can pass over whole turns when a window has several voices, yet hears them alone.

The weights do this in transformers too.
"""

import math
from collections.abc import Callable

import numpy as np

from corestage_runtime import Script, Window
from corestage_stages import Word

_SKIPPED = 1.5 * Window.PER_SECOND  # frames of speech with no word in them
_SHORTEST_HALVED = 4  # seconds


def all_words(hear: Callable[[Window], Script[list[Word]]], window: Window) -> Script[list[Word]]:
    """What `hear` finds in the window, and then in each stretch of speech that it skipped."""
    words = yield from hear(window)
    if words:
        ends = [0, *(math.ceil((word.end - window.start) * Window.PER_SECOND) for word in words)]
        starts = [int((word.start - window.start) * Window.PER_SECOND) for word in words]
        stretches = list(zip(ends, [*starts, len(window.speech)], strict=True))
    elif window.seconds >= _SHORTEST_HALVED:
        cut = _quietest_near_middle(window)
        stretches = [(0, cut), (cut, len(window.speech))]
    else:
        return []
    for first, last in stretches:
        if 0 < last - first < len(window.speech) and window.speech[first:last].sum() >= _SKIPPED:
            words = words + (yield from all_words(hear, window.part(first, last)))
    return sorted(words, key=lambda word: word.start)


def _quietest_near_middle(window: Window) -> int:
    levels = [frame.std() for frame in np.array_split(window.samples, len(window.speech))]
    quarter = len(levels) // 4
    return quarter + int(np.convolve(levels, np.ones(5), "same")[quarter:-quarter].argmin())
