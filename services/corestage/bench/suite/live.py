"""Three minutes of live speech at its own pace, through the running stack: `[MINUTES]`."""

import sys
import time
from collections.abc import Iterator
from itertools import cycle
from typing import Any

import numpy as np

from corestage.bench.suite.measuring import speech_data
from corestage.bench.suite.report import reporting
from corestage.bench.turns import spread
from corestage_stages import Audio
from tests.support.servers import serve
from tests.support.speech import RATE, noise, read, recordings
from tests.support.whisper import BASE, config_of, pieces

PIECE = 0.02  # seconds, as a browser or a phone line sends
GAP = 1.0  # seconds of room noise between utterances


def speech_end(samples: np.ndarray) -> float:
    """The last 20 ms that come within 25 dB of the loudest."""
    power = np.square(samples[: len(samples) // 320 * 320]).reshape(-1, 320).mean(axis=1)
    return float(np.flatnonzero(power > power.max() / 10**2.5)[-1] + 1) * 0.02


def script(minutes: float) -> tuple[np.ndarray, list[dict[str, Any]]]:
    """The recording, and its utterances with when each one's speech ends and its gap ends."""
    parts, said, at = [], [], 0.0
    for clip in cycle(recordings(speech_data() / "manifest.jsonl")):
        parts += [samples := read(clip), noise(GAP, 1e-3)]
        said.append(
            clip | {"end": at + speech_end(samples), "over": at + len(samples) / RATE + GAP}
        )
        if (at := said[-1]["over"]) > 60 * minutes:
            break
    return np.concatenate(parts), said


def main() -> None:
    samples, said = script(float(sys.argv[1]) if sys.argv[1:] else 3)

    def spoken() -> Iterator[Audio]:
        for i, audio in enumerate(pieces(samples, PIECE), 1):
            time.sleep(max(0, began + i * PIECE - time.monotonic()))
            yield audio

    with serve(config_of(BASE)) as server:
        began = time.monotonic()
        stream = server.client.transcribe(spoken(), language="en", options={"live": True})
        results = [(time.monotonic() - began, segment) for segment in stream]
    finals = [(at, segment) for at, segment in results if not segment.partial]
    partials = [at - segment.end for at, segment in results if segment.partial]
    # An utterance is done with the last final that starts before its gap ends.
    waits = [
        max(at for at, segment in finals if segment.start < clip["over"] - GAP / 2) - clip["end"]
        for clip in said
    ]
    with reporting() as report:
        thirds = ", ".join(f"{np.median(third):.2f}" for third in np.array_split(waits, 3))
        work = "From the end of speech to the final, with the 0.6 s pause"
        report.figure(work, f"{spread(waits, 2)} s", f"By thirds of the run: {thirds}")
        report.figure("From a partial's last sample to its arrival", f"{spread(partials, 2)} s")


if __name__ == "__main__":
    main()
