"""Stable text: which words of a draft to promise, and how a later result keeps the promise."""

import re
from collections.abc import Sequence
from dataclasses import replace

from rapidfuzz.fuzz import ratio

from corestage_stages import Segment

_UNSETTLED = 2  # words at the end of a draft, which more audio often changes


def joined(segments: Sequence[Segment]) -> Segment:
    text = " ".join(segment.text for segment in segments)
    words = tuple(word for segment in segments for word in segment.words)
    return replace(segments[0], text=text, end=segments[-1].end, words=words)


def settled(earlier: Segment, later: Segment) -> Segment:
    """The words at the start of two drafts in a row on which they agree."""
    ends = _word_ends(later)
    count = sum(earlier.text.startswith(later.text[: end + 2]) for end in ends[:-_UNSETTLED])
    return replace(later, text=later.text[: [0, *ends][count]], words=later.words[:count])


def starting_with(stable: Segment, heard: Segment) -> Segment:
    """`heard`, with `stable` in place of the words at its start that are most like it."""
    if heard.text.startswith(stable.text):
        return heard
    ends = [0, *_word_ends(heard)]
    likeness = [ratio(_letters(stable.text), _letters(heard.text[:end])) for end in ends]
    count = likeness.index(max(likeness))
    rest = heard.text[ends[count] :] if count else f" {heard.text}".rstrip()
    words = list(stable.words if heard.words else ())
    for word in heard.words[count:]:
        start = max(word.start, words[-1].end) if words else word.start
        words.append(replace(word, start=start, end=max(start, word.end)))
    start, end = (words[0].start, words[-1].end) if words else (heard.start, heard.end)
    return replace(heard, text=stable.text + rest, start=start, end=end, words=tuple(words))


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
