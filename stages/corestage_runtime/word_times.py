"""Times for a sentence's words, from the durations of its phonemes.

A phonemizer joins some words and changes others to suit their neighbours. So each word is also
phonemized alone, and the two readings are aligned.
"""

import re
from collections.abc import Callable, Container, Sequence
from dataclasses import replace
from itertools import accumulate

from rapidfuzz.distance import Levenshtein

from corestage_stages import Sentence, Span, TimedWord, Timings

_SHORTEST_PAUSE = 0.2  # seconds. In less, the space between two words holds the sound of both
_UNSPACED = r"\u3001-\u30ff\u3400-\u9fff\uff01-\uff1f"  # Chinese and Japanese, with their marks
_WORD = re.compile(rf"(?:\[\[[^\[\]]*\]\]|[^\s—–…{_UNSPACED}])+|[{_UNSPACED}]")


def time_words(
    sentence: Sentence,
    ids: Sequence[int],
    seconds: Sequence[float],
    sounds: Container[int],
    tokenize: Callable[[str], Sequence[int]],
) -> Timings:
    """Each of the sentence's `ids` lasts so many `seconds`. The `sounds` leave out pauses."""
    spans = [Span(*word.span()) for word in _WORD.finditer(sentence.text)]
    alone = [
        (span, token)
        for span in spans
        for token in tokenize(sentence.text[span.start : span.end])
        if token in sounds
    ]
    heard = [place for place, token in enumerate(ids) if token in sounds]
    places: dict[Span, list[int]] = {span: [] for span, _ in alone}
    for step in Levenshtein.opcodes([token for _, token in alone], [ids[i] for i in heard]):
        paired = zip(
            alone[step.src_start : step.src_end],
            heard[step.dest_start : step.dest_end],
            strict=False,
        )
        for (span, _), place in paired:
            places[span].append(place)

    edges, end = [0.0, *accumulate(seconds)], 0.0
    words: list[TimedWord] = []
    for span, own in places.items():
        start, end = (edges[own[0]], edges[own[-1] + 1]) if own else (end, end)
        if words and start - words[-1].end < _SHORTEST_PAUSE:
            start = (words[-1].end + start) / 2
            words[-1] = replace(words[-1], end=start)
        words.append(TimedWord(span, start, end))
    return Timings(tuple(words), sentence.span)
