"""Word times beside Whisper's, and what preparing a sentence costs beside speaking it."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
from rapidfuzz.distance import Levenshtein

from corestage import Client
from corestage.bench.suite.report import Report, reporting
from corestage.bench.turns import in_turn, spread
from corestage.bench.words import words
from corestage.text.preparation import spoken_sentences
from corestage_stages import Timings
from tests.support import kokoro, servers

PROSE = Path(servers.__file__).with_name("prose.txt")
BUSY = [
    "**Flight LH400** leaves at 9:30 PM on March 3, 2026, and costs $1,249.50.",
    "- Add 1/2 tsp of salt to 2-3 cups of water, and keep it at <90°C for 1h 15m.",
    '<speak>The <sub alias="World Wide Web">WWW</sub> turned 30 in 2019.</speak>',
    "Yes.",
]
WITHIN = 0.15  # seconds


def differences(client: Client, model: str, text: str) -> Iterator[tuple[float, float]]:
    """Our start and end less Whisper's, for each word that it spells as the text does."""
    sentences: list[Timings] = []
    audio = list(client.speak(text, model=model, seed=0, on_timings=sentences.append))
    ours = [word for sentence in sentences for word in sentence.words]
    heard = [word for segment in client.transcribe(audio, language="en") for word in segment.words]
    steps = Levenshtein.opcodes([words(w.text) for w in ours], [words(w.text) for w in heard])
    for block in steps.as_matching_blocks():
        for i in range(block.size):
            own, other = ours[block.a + i], heard[block.b + i]
            yield own.start - other.start, own.end - other.end


def report_times(report: Report, client: Client, model: str, sentences: list[str]) -> None:
    found = np.array([pair for text in sentences for pair in differences(client, model, text)])
    close, total = np.abs(found) <= WITHIN, sum(len(text.split()) for text in sentences)
    starts, ends = close.mean(axis=0)
    report.figure(
        f"Words that start within {WITHIN} s of Whisper's time, {model.title()}",
        f"{starts:.1%}",
        f"Ends: {ends:.1%}. Both: {close.all(axis=1).mean():.1%}. "
        f"Median start: {np.median(found[:, 0]):+.2f} s. {len(found)} of {total} words compared",
    )


def milliseconds(work: Callable[[str], Iterable[object]]) -> Callable[[str], float]:
    def timed(text: str) -> float:
        began = time.perf_counter()
        list(work(text))
        return 1000 * (time.perf_counter() - began)

    return timed


def report_cost(report: Report, client: Client, what: str, sentences: list[str]) -> None:
    contenders = {
        "preparing": milliseconds(lambda text: spoken_sentences(text, "en")),
        "speaking": milliseconds(lambda text: client.speak(text, model="piper")),
    }
    preparing, speaking = in_turn(contenders, sentences, rounds=2).values()
    report.figure(
        f"Preparing {what}, as a share of speaking it with Piper",
        f"{sum(preparing) / sum(speaking):.2%}",
        f"{spread(preparing, 2)} ms against {spread(speaking, 0)} ms",
    )


def main(whisper: str = "openai/whisper-base") -> None:
    config = kokoro.config() + 'stages.piper.model = "en_US-ljspeech-medium"\n'
    prose = spoken_sentences(PROSE.read_text(), "en")
    with (
        servers.serve(f'{config}stages.whisper.model = "{whisper}"') as server,
        reporting() as report,
    ):
        for model in ("piper", "kokoro"):
            report_times(report, server.client, model, prose)
        report_cost(report, server.client, "a sentence of prose", prose[:6])
        report_cost(report, server.client, "one with numbers and markup, or of one word", BUSY)


if __name__ == "__main__":
    main(*sys.argv[1:])
