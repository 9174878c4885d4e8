"""Word errors of live speech, beside the same audio as a file: `[PLUGIN MODEL MINUTES]...`.

Two stages each take half of the audio, on a clock that only the speaker moves. So every partial
is made, which binds the final as early as it can be, and the load on the machine changes nothing.
"""

import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import pairwise
from typing import Any
from unittest.mock import patch

import numpy as np

from corestage.bench.suite.live import script
from corestage.bench.suite.report import reporting
from corestage.bench.words import word_errors
from corestage_runtime.recognition import live, session
from corestage_stages import Audio, Samples, Segment, Stage, StageSpec, run_stage
from corestage_stages.discovery import plugin_named
from tests.support.parakeet import PARAKEET
from tests.support.speech import RATE
from tests.support.whisper import BASE, pieces, request, text_of, transcribe

PIECE = 0.1  # seconds


def heard_live(stage: Stage[Any], samples: Samples) -> list[Segment]:
    now = 0.0

    def spoken() -> Iterator[Audio]:
        nonlocal now
        for audio in pieces(samples, PIECE):
            now += audio.seconds
            yield audio

    with patch.object(session, "Live", partial(live.Live, clock=lambda: now)):
        items = run_stage(stage, spoken(), request(live=True))
        return [item for item in items if isinstance(item, Segment)]


def promised(segments: list[Segment]) -> float:
    """The percentage of the final words that were stable before their final came."""
    early = (before.stable for before, after in pairwise(segments) if not after.partial)
    return 100 * len(" ".join(early).split()) / len(text_of(segments).split())


def heard(plugin: str, model: str, samples: Samples) -> tuple[list[Segment], list[Segment]]:
    """As a file, and live."""
    spec = StageSpec(model=model, precision="int8", threads=1, shares_cores=True)
    stage = plugin_named(plugin).stage("asr").load(spec)
    return transcribe(stage, samples), heard_live(stage, samples)


def main() -> None:
    given = sys.argv[1:] or ["whisper", BASE, "10", "parakeet", PARAKEET, "6"]
    with reporting() as report, ProcessPoolExecutor(2) as pool:
        for plugin, model, minutes in zip(given[::3], given[1::3], given[2::3], strict=True):
            plugin_named(plugin).pull(model)
            samples, said = script(float(minutes))
            halves = np.split(samples, [round(said[len(said) // 2 - 1]["over"] * RATE)])
            first, second = pool.map(partial(heard, plugin, model), halves)
            whole, spoken = first[0] + second[0], first[1] + second[1]
            truth = " ".join(clip["text"] for clip in said)
            for how, segments, note in (
                ("as a file", whole, f"{len(truth.split())} words in {len(samples) / RATE:.0f} s"),
                ("live", spoken, f"{promised(spoken):.0f}% of words were stable before the final"),
            ):
                errors = word_errors([truth], [text_of(segments)])
                report.figure(f"Word errors of `{model}`, {how}", f"{errors:.1f}%", note)


if __name__ == "__main__":
    main()
