"""Time recognisers in turn, from file to text, and count their errors."""

import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from corestage.bench.suite.measuring import speech_data
from corestage.bench.suite.report import OURS, Report
from corestage.bench.turns import in_turn
from corestage.bench.words import word_errors, words
from tests.support.speech import RATE, joined, read, recordings

Clip = dict[str, Any]
Transcriber = Callable[[Clip], Iterable[str]]

SHORT_WINDOW = "short window"
"""Ends the name of a peer that gives Whisper less than the 30 s that it was trained on."""
HEAT = 1 / 6  # of the clips, after which a peer stops if it is...
TOO_SLOW = 1.5  # ...this many times as slow as another, by both median and mean
LONGEST_PIECE = 29 * RATE


def commands() -> list[Clip]:
    return list(recordings(speech_data() / "commands.jsonl"))


def short_clips() -> list[Clip]:
    return [clip for clip in recordings(speech_data() / "manifest.jsonl") if clip["seconds"] < 10]


@contextmanager
def chapter() -> Iterator[Clip]:
    """Its `cuts` are between utterances, for the peers that need it in pieces."""
    samples, text = joined(utterances := recordings(speech_data() / "chapter.jsonl"))
    cuts, end = [0], 0
    for length in (len(read(utterance)) for utterance in utterances):
        if end + length - cuts[-1] > LONGEST_PIECE:
            cuts.append(end)
        end += length
    with tempfile.NamedTemporaryFile(suffix=".flac") as file:
        soundfile.write(file.name, samples, RATE)
        yield {"audio": Path(file.name), "text": text, "cuts": cuts[1:]}


def of_segments(transcribe: Callable[..., Iterable[Any]], **settings: Any) -> Transcriber:
    return lambda clip: (segment.text for segment in transcribe(clip["audio"], **settings))


def of_process(ask: Callable[..., str]) -> Transcriber:
    return lambda clip: [ask(path=clip["audio"], cuts=clip.get("cuts", []))]


def count_words(clips: Iterable[Clip]) -> int:
    return sum(len(words(clip["text"]).split()) for clip in clips)


def _timed(transcribe: Transcriber, clip: Clip) -> tuple[float, str]:
    began = time.perf_counter()
    text = " ".join(transcribe(clip))
    return 1000 * (time.perf_counter() - began), text


def _too_slow(costs: Mapping[str, Sequence[float]]) -> set[str]:
    """A short window may yet be set aside for its errors, so it puts nobody out."""
    peers = {who: own for who, own in costs.items() if not who.startswith(OURS)}
    sure = [own for who, own in peers.items() if not who.endswith(SHORT_WINDOW)]
    return {
        who
        for who, own in peers.items()
        for other in sure
        if min(np.median(own) / np.median(other), np.mean(own) / np.mean(other)) > TOO_SLOW
    }


def _comparable(errors: float, ours: float, count: int) -> bool:
    """At most a quarter more wrong words than ours, and one besides, out of `count`."""
    return round(errors * count / 100) <= 1.25 * round(ours * count / 100) + 1


def compare(
    report: Report,
    work: str,
    contenders: Mapping[str, Transcriber],
    clips: Sequence[Clip],
    warm_up: Clip | None = None,
    headline: bool = False,
) -> set[str]:
    """Gives the peers that were clearly slower than another."""
    runs = {who: partial(_timed, transcribe) for who, transcribe in contenders.items()}
    heat = max(1, round(HEAT * len(clips)))
    results = in_turn(runs, clips[:heat], warm_up=warm_up, warm=warm_up is None)
    slow = _too_slow({who: [ms for ms, _ in rows] for who, rows in results.items()})
    others = {who: run for who, run in runs.items() if who not in slow}
    for who, rows in in_turn(others, clips[heat:], warm=True).items():
        results[who] += rows

    costs, errors, notes = {}, {}, {}
    for who, rows in results.items():
        costs[who], texts = zip(*rows, strict=True)
        errors[who] = word_errors([clip["text"] for clip in clips[: len(rows)]], texts)
        stopped = f"; stopped after {heat} of {len(clips)}" if len(rows) < len(clips) else ""
        notes[who] = f"{errors[who]:.2f}% word errors{stopped}"
    aside = set(slow)
    for who in filter(lambda who: who.endswith(SHORT_WINDOW), others):
        if not _comparable(errors[who], errors[OURS], count_words(clips)):
            aside.add(who)
            notes[who] += ", too many for a baseline"
    report.compare(work, "ms", costs, 0, notes, OURS * headline, aside)
    return slow


def without(contenders: Mapping[str, Transcriber], names: set[str]) -> dict[str, Transcriber]:
    return {who: transcribe for who, transcribe in contenders.items() if who not in names}
