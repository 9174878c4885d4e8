"""Whisper through the running stack, beside its peers: `[MODEL...]`."""

import sys
from collections.abc import Iterable
from difflib import SequenceMatcher
from functools import partial
from typing import Any

import numpy as np

from corestage import Client
from corestage.bench.suite.peers import peer_versions
from corestage.bench.suite.report import OURS, Report, reporting
from corestage.bench.suite.transcribers import (
    Clip,
    Transcriber,
    chapter,
    commands,
    compare,
    of_segments,
    short_clips,
    without,
)
from corestage.bench.suite.whisper_peers import PACKAGES, whisper_peers
from corestage.bench.words import words
from tests.support.servers import serve
from tests.support.whisper import BASE, SMALL, config_of

MODELS = (BASE, SMALL)
ROUNDS = 2  # of the chapter


def ours(client: Client, **options: bool) -> Transcriber:
    return of_segments(client.transcribe, language="en", options=options)


def compare_word_starts(ours: Iterable[Any], theirs: Iterable[Any]) -> str:
    own, other = ([word for s in side for word in s.words] for side in (ours, theirs))
    spellings = [words(word.text) for word in own], [words(word.word) for word in other]
    blocks = SequenceMatcher(None, *spellings, autojunk=False).get_matching_blocks()
    gaps = [abs(own[i + k].start - other[j + k].start) for i, j, n in blocks for k in range(n)]
    close = 100 * np.mean(np.array(gaps) <= 0.2)
    return f"{close:.1f}% of {len(gaps)}"


def measure(report: Report, model: str, recording: Clip, behind: set[str]) -> set[str]:
    """Gives the peers that were too slow on the recording. `behind` were on the model before."""
    name, base = model.rpartition("/")[2], model == BASE
    with whisper_peers(model) as peers, serve(config_of(model)) as server:
        own = partial(ours, server.client)
        contenders = peers.for_clips | {
            OURS: own(timestamps=False, word_timestamps=False),
            f"{OURS}, with times": own(),
        }
        work = f"A spoken command, {name}"
        slow = compare(report, work, contenders, commands(), commands()[0], headline=base)
        if base:
            compare(report, f"A clip under 10 s, {name}", without(contenders, slow), short_clips())
        contenders = without(peers.for_chapter, slow & behind) | {
            OURS: own(word_timestamps=False),
            f"{OURS}, with word times": own(),
        }
        work = f"A 4.5-minute recording, {name}"
        behind = compare(report, work, contenders, [recording] * ROUNDS, headline=not base)
        if base:
            heard = server.client.transcribe(recording["audio"], language="en")
            close = compare_word_starts(heard, peers.with_word_times(recording["audio"]))
            report.figure("Its word starts within 0.2 s of faster-whisper's", close)
    return behind


def main() -> None:
    versions = peer_versions(*PACKAGES)
    with reporting("faster-whisper", "ctranslate2", **versions) as report, chapter() as recording:
        behind: set[str] = set()
        for model in sys.argv[1:] or MODELS:
            behind = measure(report, model, recording, behind)


if __name__ == "__main__":
    main()
