"""Put passages end to end: their audio with its pauses, and the times of chapters and words."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from corestage.media.audio_writing import Chapter, Contents
from corestage.narration.parts import About, Part
from corestage.narration.script import Passage, Script
from corestage_stages import Audio, Timings

Spoken = Iterable[tuple[Passage, About]]


def audio_of(passage: Passage, part: Part) -> Iterator[Audio]:
    if rate := part.about.rate:
        yield Audio(np.zeros(_pause(passage, part.about), np.float32), rate)
        yield part.audio


def contents_of(script: Script, spoken: Spoken) -> Contents:
    chapters, seconds = [], 0.0
    for passage, about, start in _placed(spoken):
        if passage.chapter:
            chapters.append(Chapter(passage.chapter, start))
        seconds = start + about.samples / (about.rate or 1)
    return Contents(script.title, script.author, chapters, seconds)


def timings_of(script: Script, spoken: Spoken) -> Iterator[Timings]:
    """In seconds of the whole recording, and characters of the book."""
    for passage, about, start in _placed(spoken):
        for sentence in about.timings or ():
            words = tuple(
                replace(
                    w,
                    span=script.in_book(w.span, passage),
                    start=start + w.start,
                    end=start + w.end,
                )
                for w in sentence.words
            )
            yield Timings(words, script.in_book(sentence.span, passage), sentence.text)


def _placed(spoken: Spoken) -> Iterator[tuple[Passage, About, float]]:
    """Each with the second at which it starts, after its pause."""
    samples, rate = 0, 1
    for passage, about in spoken:
        samples, rate = samples + _pause(passage, about), about.rate or rate
        yield passage, about, samples / rate
        samples += about.samples


def _pause(passage: Passage, about: About) -> int:
    return round(passage.pause * about.rate)
