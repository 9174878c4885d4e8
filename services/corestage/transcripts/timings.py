"""Write the times of spoken words, for reading along."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from corestage.transcripts import formats
from corestage.transcripts.cues import Cue, cues
from corestage_stages import Segment, Timings, Word


def fields(sentence: Timings) -> dict[str, Any]:
    words = [
        {
            "text": word.text,
            "start": round(word.start, 3),
            "end": round(word.end, 3),
            "span": [word.span.start, word.span.end],
        }
        for word in sentence.words
    ]
    return {"text": sentence.text, "span": [sentence.span.start, sentence.span.end], "words": words}


def _json(sentences: Iterable[Timings]) -> Iterator[str]:
    yield '{"sentences": ['
    for number, sentence in enumerate(sentences):
        yield (",\n" if number else "\n") + json.dumps(fields(sentence), ensure_ascii=False)
    yield "\n]}\n"


def _cues(sentences: Iterable[Timings]) -> Iterator[Cue]:
    def segment(sentence: Timings) -> Segment:
        words = tuple(Word(word.text, word.start, word.end, 1) for word in sentence.words)
        return Segment(sentence.text, words[0].start, words[-1].end, words=words)

    return cues(segment(sentence) for sentence in sentences if sentence.words)


WRITERS: Mapping[str, Callable[[Iterable[Timings]], Iterator[str]]] = {
    ".json": _json,
    ".srt": lambda sentences: formats.srt(_cues(sentences)),
    ".vtt": lambda sentences: formats.vtt(_cues(sentences)),
}
"""By a file's suffix."""
