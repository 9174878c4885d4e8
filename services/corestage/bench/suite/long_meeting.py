"""The speaker stage by itself on three hours: its peak memory, and whether its speakers hold."""

import os
from collections.abc import Iterator
from itertools import count, pairwise

import numpy as np

from corestage.bench.deployment import peak_rss_bytes
from corestage.bench.suite.measuring import THREADS, speaker_model, speech_data
from corestage.bench.suite.mixtures import RATE, mixture, voices
from corestage.bench.suite.report import reporting
from corestage_speakers.stage import SpeakersStage
from corestage_stages import Audio, Item, Segment, StageSpec, Word, run_stage

_SPEAKERS = 6


def _meeting(minutes: int) -> Iterator[Item]:
    """Mixtures of the same people. Each turn is a segment, with three words for each second."""
    people = dict(list(voices(speech_data(), held_out=True).items())[:_SPEAKERS])
    at, seeds = 0.0, count()
    while at < 60 * minutes:
        part = mixture(people, _SPEAKERS, next(seeds))
        for start in range(0, len(part.samples), RATE):
            yield Audio(part.samples[start : start + RATE], RATE)
        for turn in part.turns:
            times = (
                at + np.linspace(turn.start, turn.end, 2 + int(3 * (turn.end - turn.start)))
            ).tolist()
            words = tuple(Word("word", start, end, 1) for start, end in pairwise(times))
            yield Segment(" ".join(w.text for w in words), times[0], times[-1], words=words)
        at += len(part.samples) / RATE


def main() -> None:
    stage = SpeakersStage(StageSpec(model=speaker_model(), threads=THREADS))
    with reporting() as report:
        for minutes in (10, 180):
            outputs = run_stage(stage, _meeting(minutes))
            found = {item.speaker for item in outputs if isinstance(item, Segment)}
            report.figure(
                f"Peak memory of the speaker stage for {minutes} minutes",
                f"{peak_rss_bytes([os.getpid()]) / 1e6:.0f} MB",
                f"{len(found)} speakers found, of {_SPEAKERS}",
            )


if __name__ == "__main__":
    main()
