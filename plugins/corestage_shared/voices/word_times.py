"""Times for a sentence's words, from the durations of its phonemes.

A phonemizer joins some words and changes others to suit their neighbours. So each word is also
phonemized alone, and the two readings are aligned.
"""

import re
from collections.abc import Callable, Container, Sequence
from itertools import accumulate

from rapidfuzz.distance import Levenshtein

from corestage_stages import Sentence, Span, TimedWord, Timings

_SHORTEST_PAUSE = 0.2  # seconds. A shorter space between words holds the start of the second
_LONGEST_ENDING = 0.1  # seconds. A last phoneme that is longer holds the silence after it
_SHORTEST_WORD = 0.02  # seconds
_EARLY = 0.05  # seconds, so that a highlight does not trail the voice. Whisper's times lead too
_UNSPACED = r"\u3001-\u30ff\u3400-\u9fff\uff01-\uff1f"  # Chinese and Japanese, with their marks
_WORD = re.compile(rf"(?:\[\[[^\[\]]*\]\]|[^\s—–…{_UNSPACED}])+|[{_UNSPACED}]")


def time_words(
    sentence: Sentence,
    ids: Sequence[int],
    seconds: Sequence[float],
    sounds: Container[int],
    tokenize: Callable[[str], Sequence[int]],
    lead: float,
) -> Timings:
    """Each of the sentence's `ids` lasts so many `seconds`. The `sounds` leave out pauses.

    A model's sound runs ahead of its durations, by `lead` seconds.
    """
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

    edges = [max(0, edge - lead - _EARLY) for edge in accumulate(seconds, initial=0)]
    words: list[TimedWord] = []
    for span, own in places.items():
        start = end = words[-1].end if words else 0.0
        if own:
            if not words or edges[own[0]] - start >= _SHORTEST_PAUSE:
                start = edges[own[0]]
            end = min(edges[own[-1] + 1], edges[own[-1]] + _LONGEST_ENDING)
            end = max(end, start + _SHORTEST_WORD)
        words.append(TimedWord(span, start, end))
    return Timings(tuple(words), sentence.span)
