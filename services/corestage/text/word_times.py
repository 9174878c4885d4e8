"""Restate a stage's word times, which index what it was given, in the caller's own text."""

from dataclasses import replace

import regex

from corestage.text.traced import Traced
from corestage_stages import Span, TimedWord, Timings

_WITHOUT_PUNCTUATION = regex.compile(r"[^\p{P}\s](?:.*[^\p{P}\s])?%?|[%&#@*/]")


def in_source(timings: Timings, spoken: Traced, source: str) -> Timings:
    """`source` is the text of `timings.span`. All the words said for "$5" make one."""
    words: list[TimedWord] = []
    for word in timings.words:
        if not (bare := _WITHOUT_PUNCTUATION.search(spoken.text, word.span.start, word.span.end)):
            continue
        span = spoken.source(*bare.span())
        if words and span.start < words[-1].span.end:
            earlier = words.pop()
            word, span = replace(word, start=earlier.start), Span(earlier.span.start, span.end)
        start, end = (max(0, at - timings.span.start) for at in (span.start, span.end))
        words.append(replace(word, span=span, text=source[start:end]))
    return Timings(tuple(words), timings.span, _caption(words, spoken))


def _caption(words: list[TimedWord], spoken: Traced) -> str:
    """The words as they were written, and between them the punctuation that was no markup."""
    parts, waiting, reached = [], words[::-1], 0
    for character, start, end in zip(spoken.text, spoken.starts, spoken.ends, strict=True):
        while waiting and waiting[-1].span.start < end:
            word = waiting.pop()
            parts.append(word.text)
            reached = word.span.end
        if start >= reached:
            parts.append(character)
    return " ".join("".join(parts).split())
