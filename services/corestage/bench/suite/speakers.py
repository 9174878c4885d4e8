"""Who said what, and what that costs, through the running stack."""

import argparse
import time
from collections.abc import Iterable, Sequence

from corestage.bench.deployment import deploy
from corestage.bench.suite.measuring import speaker_model, speech_data
from corestage.bench.suite.mixtures import RATE, Meeting, Turn, meetings, mixture, voices
from corestage.bench.suite.report import Report, reporting
from corestage.bench.suite.speaker_error import diarization_error, right_words
from corestage.bench.turns import ratio, spread
from corestage.client import Client
from corestage.deployment.models import config_for
from corestage.deployment.speakers import with_speaker_model
from corestage_stages import Audio, Segment, Word

_MIXTURES = 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="nvidia/parakeet-tdt-0.6b-v3")
    model = parser.parse_args().model
    config = with_speaker_model(config_for(model, "transcribe"), speaker_model())
    held_out = voices(speech_data(), held_out=True)
    mixtures = [mixture(held_out, 2 + seed % 5, seed) for seed in range(_MIXTURES)]
    with reporting() as report, deploy(config) as deployment:
        client = deployment.client
        _accuracy(report, client, f"{_MIXTURES} mixtures of 2 to 6 speakers", mixtures)
        excerpts = list(meetings(speech_data() / "meetings").values())
        _accuracy(report, client, f"{len(excerpts)} meeting excerpts", excerpts)
        _cost(report, client, model, mixtures[2])


def _transcript(client: Client, meeting: Meeting, speakers: str) -> list[Segment]:
    pieces = (
        Audio(meeting.samples[i : i + RATE], RATE) for i in range(0, len(meeting.samples), RATE)
    )
    return list(client.transcribe(pieces, language="en", options={"speakers": speakers}))


def _turns(parts: Iterable[Segment | Word]) -> list[Turn]:
    return [Turn(part.start, part.end, part.speaker) for part in parts]


def _accuracy(report: Report, client: Client, name: str, cases: Sequence[Meeting]) -> None:
    right = unlabelled = words = counted = empty = wrong = speech = 0
    for meeting in cases:
        segments = _transcript(client, meeting, "auto")
        if not segments:
            total = diarization_error(meeting.turns, meeting.turns)[1]
            empty, wrong, speech = empty + 1, wrong + total, speech + total
            continue
        said = _turns(word for segment in segments for word in segment.words)
        right, words = right + right_words(meeting.turns, said), words + len(said)
        unlabelled += right_words(meeting.turns, [Turn(w.start, w.end, "") for w in said])
        counted += len({s.speaker for s in segments}) == len({t.speaker for t in meeting.turns})
        error, total = diarization_error(meeting.turns, _turns(segments))
        wrong, speech = wrong + error, speech + total
    note = f"{words} words; one speaker for them all gives {unlabelled / words:.1%}"
    report.figure(f"Words with the right speaker, {name}", f"{right / words:.1%}", note)
    note = f"The recogniser wrote nothing for {empty}" if empty else ""
    report.figure(f"Right number of speakers, {name}", f"{counted} of {len(cases)}", note)
    report.figure(f"Diarization error of the segments, {name}", f"{wrong / speech:.1%}")


def _cost(report: Report, client: Client, model: str, meeting: Meeting) -> None:
    seconds: dict[str, list[float]] = {"off": [], "auto": []}
    for speakers in 3 * list(seconds):
        began = time.perf_counter()
        _transcript(client, meeting, speakers)
        seconds[speakers].append(time.perf_counter() - began)
    report.figure(
        f"Time with speakers against without, {model}",
        f"{ratio(seconds['auto'], seconds['off']):.2f}×",
        f"{spread(seconds['auto'], 1)} s against {spread(seconds['off'], 1)} s, "
        f"for {len(meeting.samples) / RATE:.0f} s of audio",
    )


if __name__ == "__main__":
    main()
