"""Stable text: which words of a draft to promise, and how a later result keeps the promise."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
from rapidfuzz.fuzz import ratio

from corestage_stages import Segment, Word

_UNSETTLED = 2  # words at the end of a draft, which more audio often changes
_DOUBTFUL = 0.5  # confidence below which a word is left to the final, which often corrects it


def joined(segments: Sequence[Segment]) -> Segment:
    text = " ".join(segment.text for segment in segments)
    words = tuple(word for segment in segments for word in segment.words)
    return replace(segments[0], text=text, end=segments[-1].end, words=words)


def settled(earlier: Segment, later: Segment) -> Segment:
    """The words at the start of two drafts in a row that are unlikely to change."""
    ends = _word_ends(later)
    sure = next((i for i, w in enumerate(later.words) if w.confidence < _DOUBTFUL), len(ends))
    candidates = ends[:-_UNSETTLED][:sure]
    count = sum(earlier.text.startswith(later.text[: end + 2]) for end in candidates)
    return replace(later, text=later.text[: [0, *ends][count]], words=later.words[:count])


def starting_with(stable: Segment, heard: Segment) -> Segment:
    """`heard`, with `stable` in place of the words at its start that are most like it."""
    if heard.text.startswith(stable.text):
        return heard
    ends = [0, *_word_ends(heard)]
    likeness = [ratio(_letters(stable.text), _letters(heard.text[:end])) for end in ends]
    count = likeness.index(max(likeness))
    rest = heard.text[ends[count] :] if count else f" {heard.text}".rstrip()
    words = (*_timed_as(stable, heard, count), *heard.words[count:]) if heard.words else ()
    return replace(heard, text=stable.text + rest, words=words)


def _timed_as(stable: Segment, heard: Segment, count: int) -> list[Word]:
    """The stable words, in the time of the first `count` that were heard."""
    words = stable.words or [Word(text, 0, 0, 0) for text in stable.text.split()]
    spans = [(word.start, word.end) for word in heard.words[:count]]
    if len(words) != count:
        start = heard.words[0].start
        times = np.linspace(start, spans[-1][1] if spans else start, len(words) + 1)
        spans = list(pairwise(times.round(3).tolist()))
    return [replace(word, start=a, end=b) for word, (a, b) in zip(words, spans, strict=True)]


def _word_ends(segment: Segment) -> list[int]:
    """Places in its text. Without `words`, they are found by the spaces."""
    if not segment.words:
        return [word.end() for word in re.finditer(r"\S+", segment.text)]
    ends = [0]
    for word in segment.words:
        found = segment.text.find(word.text, ends[-1])
        ends.append(ends[-1] if found < 0 else found + len(word.text))
    return ends[1:]


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.lower()))
