"""Give each word its speaker, and split segments where the speaker changes."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise

import numpy as np

from corestage_runtime import Array
from corestage_speakers.pieces import Piece
from corestage_stages import Segment, Word

# A word's times are inexact, so a change of speaker must gain this many seconds of agreement.
_CHANGE_IN_A_PHRASE, _CHANGE_AT_A_BREAK = 0.25, 0.02
_PAUSE = 0.3  # seconds
_SENTENCE_END = re.compile(r"[.?!…。？！]\W*$")
_OPENING_MARKS = re.compile(r"((?<=\s)\S*|[「『（“]*)$")


class Timeline:
    def __init__(self, pieces: Sequence[Piece], speakers: Array) -> None:
        self._starts = np.array([piece.start for piece in pieces])
        self._ends = np.array([piece.end for piece in pieces])
        self._reach = np.maximum.accumulate(self._ends)
        self._speakers, self._count = speakers, speakers.max(initial=0) + 1

    def cover(self, part: Word | Segment) -> Array:
        """The seconds for which each speaker talks during it. In silence, the nearest has a few."""
        first = max(0, int(np.searchsorted(self._reach, part.start)) - 1)
        near = slice(first, np.searchsorted(self._starts, part.end) + 1)
        shared = self._ends[near].clip(max=part.end) - self._starts[near].clip(min=part.start)
        if len(shared) and shared.max() <= 0:
            shared[shared.argmax()] = 2 * _CHANGE_AT_A_BREAK
        return np.bincount(self._speakers[near], shared.clip(0), self._count)


def attributed(segments: Sequence[Segment], timeline: Timeline) -> Iterator[tuple[int, Segment]]:
    """Each part of each segment, after its speaker's number. One with no words stays whole."""
    for segment in segments:
        if not (offsets := _offsets(segment)):
            yield int(timeline.cover(segment).argmax()), segment
            continue
        first = 0
        for speaker, run in groupby(_best_speakers(segment.words, timeline)):
            after = first + len(list(run))
            words = segment.words[first:after]
            part = replace(
                segment,
                text=segment.text[offsets[first] : offsets[after]].strip(),
                start=words[0].start if first else segment.start,
                end=words[-1].end if after < len(segment.words) else segment.end,
                words=words,
            )
            yield speaker, part
            first = after


def _offsets(segment: Segment) -> list[int]:
    """Where each word begins in the text, and then its end. Empty if they do not spell it."""
    offsets, at = [], 0
    for word in segment.words:
        if not word.text.strip() or (start := segment.text.find(word.text.strip(), at)) < 0:
            return []
        marks = _OPENING_MARKS.search(segment.text, at, start)
        offsets.append(marks.start() if marks else start)
        at = start + len(word.text.strip())
    return [0, *offsets[1:], len(segment.text)] if offsets else []


def _best_speakers(words: Sequence[Word], timeline: Timeline) -> list[int]:
    """The Viterbi path."""
    scores, sources = timeline.cover(words[0]), []
    for before, word in pairwise(words):
        at_break = word.start - before.end >= _PAUSE or _SENTENCE_END.search(before.text)
        changed = scores.max() - (_CHANGE_AT_A_BREAK if at_break else _CHANGE_IN_A_PHRASE)
        sources.append(np.where(scores >= changed, np.arange(len(scores)), scores.argmax()))
        scores = np.maximum(scores, changed) + timeline.cover(word)
    path = [int(scores.argmax())]
    for source in reversed(sources):
        path.append(int(source[path[-1]]))
    return path[::-1]
