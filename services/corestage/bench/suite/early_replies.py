"""How often a pause inside a sentence ends the turn, and how long the real end is waited on.

Recordings are heard faster than real time, and each judgement counts as instant. That is the worst
case, as in a conversation speech can resume before a judgement is in.
CORESTAGE_TURN_MODEL may name a copy of Smart Turn.
"""

import asyncio
import re
import zlib
from collections.abc import AsyncIterator, Iterator
from functools import cache
from typing import cast

import numpy as np
import soxr

from corestage import Client
from corestage.bench.suite.conversation import EARLIER, QUESTIONS, smart_turn
from corestage.bench.suite.measuring import speech_data
from corestage.bench.suite.report import OURS, reporting
from corestage.conversation.cues import Cue, Ended
from corestage.conversation.listener import Listener
from corestage.conversation.turn_options import TurnDetection
from corestage.deployment import turn_model
from corestage.orchestrator.chain import Chain
from corestage.wire.tasks import task_group
from corestage_runtime.audio.voice_activity import FRAME
from corestage_stages import Audio, Samples, Segment, Timings
from tests.support.servers import serve
from tests.support.speech import RATE, read, recordings, silence

PAUSES = (0.3, 0.5, 0.8, 1.2)  # seconds


class Recogniser:
    """Stands in for a chain. Without a client it hears nothing, which the silence rule allows."""

    def __init__(self, client: Client | None) -> None:
        self._client = client

    async def outputs(self, inputs: list[Audio]) -> AsyncIterator[Segment]:
        options = {"timestamps": "false", "word_timestamps": "false"}
        for segment in self._client.transcribe(inputs, options=options) if self._client else ():
            yield segment


async def endings(samples: Samples, detection: TurnDetection, client: Client) -> list[float]:
    """For each turn in the samples, the seconds of silence that ended it."""
    waits: list[float] = []

    async def tell(cue: Cue) -> None:
        if isinstance(cue, Ended):
            waits.append(cue.silence)

    samples = np.concatenate([samples, silence(detection.silence + 0.5)])
    chain = cast(Chain, Recogniser(client if detection.mode == "semantic" else None))
    async with task_group() as tasks:
        listener = Listener(chain, detection, tasks, tell, playing=lambda: False)
        for at in range(0, len(samples), FRAME):
            await listener.feed(samples[at : at + FRAME])
            while running := [task for task in tasks.running if not task.done()]:
                await asyncio.wait(running)
    return waits


def read_sentences(client: Client) -> Iterator[Samples]:
    """Those in which Whisper writes one sentence, without the speakers used for tuning."""
    english = recordings(speech_data() / "manifest.jsonl")
    clips = [clip for clip in english if zlib.crc32(str(clip["speaker"]).encode()) % 2]
    for name in ("chapter", "multilingual"):
        clips += recordings(speech_data() / f"{name}.jsonl")
    for samples in map(read, clips):
        text = " ".join(segment.text for segment in client.transcribe([Audio(samples, RATE)]))
        if not re.search(r"[.!?。] ?\w", text):
            yield samples


def meeting_turns() -> Iterator[Samples]:
    """What the corpus labels as one speaker's, of at least 3 s."""
    folder = speech_data() / "meetings"
    meeting = cache(lambda name: read({"audio": folder / f"{name}.flac"}))
    for line in (folder / "speakers.rttm").read_text(encoding="utf-8").splitlines():
        _, name, _, start, seconds, *_ = line.split()
        if float(seconds) >= 3:
            yield meeting(name)[round(float(start) * RATE) :][: round(float(seconds) * RATE)]


def broken_questions(client: Client) -> Iterator[Samples]:
    """Each with each of the pauses, after a word that is drawn at random."""
    rng = np.random.default_rng(0)
    for question in QUESTIONS:
        outputs = client.run(question, pipeline="speak", seed=0, options={"timings": "true"})
        items = [output.item for output in outputs]
        chunks = [item for item in items if isinstance(item, Audio)]
        words = [word for item in items if isinstance(item, Timings) for word in item.words]
        whole = np.concatenate([chunk.samples for chunk in chunks])
        samples = soxr.resample(whole, chunks[0].sample_rate, RATE)
        for pause in PAUSES:
            cut = round(words[rng.integers(1, len(words) - 1)].end * RATE)
            yield np.concatenate([samples[:cut], silence(pause), samples[cut:]])


def main() -> None:
    semantic = TurnDetection("semantic", silence=2, model=turn_model.load(smart_turn()))
    rules = {f"{EARLIER}, 0.6 s of silence": TurnDetection(), OURS: semantic}
    with serve() as server, reporting() as report:
        client = server.client
        kinds = {
            "read sentences": list(read_sentences(client)),
            "turns in meetings": list(meeting_turns()),
            "questions with a pause put in": list(broken_questions(client)),
        }
        for kind, clips in kinds.items():
            counts, notes = {}, {}
            for who, rule in rules.items():
                waits = [asyncio.run(endings(clip, rule, client)) for clip in clips]
                counts[who] = [sum(len(own[:-1]) for own in waits)]
                last = np.median([own[-1] for own in waits if own])
                notes[who] = f"At the real end it waits {last:.2f} s"
            report.compare(f"Early ends in {len(clips)} {kind}", "", counts, notes=notes)


if __name__ == "__main__":
    main()
