"""Errors and languages with the kept padding, beside the full window: `[MODEL...]`."""

import sys
from collections.abc import Callable, Sequence
from itertools import groupby

import numpy as np

from corestage.bench.suite.measuring import speech_data
from corestage.bench.suite.report import Report, reporting
from corestage.bench.suite.transcribers import Clip, count_words
from corestage.bench.words import character_errors, word_errors
from tests.support.speech import RATE, noise, read, recordings
from tests.support.whisper import BASE, SMALL, TINY, TURBO, text_of, transcribe, whisper

MODELS = (TINY, BASE, SMALL, TURBO)
WORDS = 2000  # of English, at least
NOISE_DECIBELS = 10  # below the speech


def noisy(clip: Clip) -> np.ndarray:
    samples = read(clip)
    level = samples.std() / 10 ** (NOISE_DECIBELS / 20)
    return np.asarray(samples + noise(len(samples) / RATE, level))


def english_clips(words: int, longest: bool = False) -> list[Clip]:
    """The shortest, which have the most padding, or else the longest."""
    folder = speech_data()
    clips = [*recordings(folder / "manifest.jsonl"), *recordings(folder / "chapter.jsonl")]
    clips.sort(key=lambda clip: clip["seconds"], reverse=longest)
    for count in range(len(clips) + 1):
        if count_words(clips[:count]) >= words:
            return clips[:count]
    sys.exit(f"{folder} has fewer than {words} words of English")


def other_languages(each: int | None = None) -> list[Clip]:
    """At most `each` clips of a language."""
    clips = recordings(speech_data() / "multilingual.jsonl")
    by_language = groupby(clips, key=lambda clip: clip["language"])
    return [clip for _, own in by_language for clip in list(own)[:each]]


def compare(
    report: Report,
    model: str,
    name: str,
    clips: Sequence[Clip],
    load: Callable[[Clip], np.ndarray] = read,
    score: Callable[..., float] = word_errors,
) -> None:
    figures, languages = [], []
    for kept in (True, False):
        heard = [transcribe(whisper(model), load(c), language="", kept_padding=kept) for c in clips]
        errors = score([clip["text"] for clip in clips], map(text_of, heard))
        figures.append(f"{errors:.2f}%")
        languages.append([{getattr(item, "language", "") for item in h} - {""} for h in heard])
    same = sum(ours == full for ours, full in zip(*languages, strict=True))
    right = sum(ours == {clip["language"]} for ours, clip in zip(languages[0], clips, strict=True))
    note = f"Full window: {figures[1]}. The same language in {same} clips, the right one in {right}"
    report.figure(f"{model.rpartition('/')[2]}: {name}, {len(clips)} clips", figures[0], note)


def main() -> None:
    english, others = english_clips(WORDS), other_languages()
    some = [clip for clip in english if clip["seconds"] < 10][::2]
    with reporting() as report:
        for model in sys.argv[1:] or MODELS:
            compare(report, model, "other languages' characters", others, score=character_errors)
            compare(report, model, f"{count_words(english):,} English words", english)
            compare(report, model, f"{count_words(some)} of them in noise", some, noisy)
            whisper.cache_clear()


if __name__ == "__main__":
    main()
