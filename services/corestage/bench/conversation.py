"""How soon a conversation answers, and how soon it stops when it is spoken over."""

import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from corestage.client import Client, Speaker, TurnReport
from corestage.client.speaker import BLOCK, played_by_the_clock, spoken_by_the_clock
from corestage_stages import Audio, CorestageError, Finish

QUESTIONS = (  # about four seconds each
    "Could you explain, in some detail, why the sky looks blue at noon?",
    "Please describe how to make a really good cup of tea at home.",
    "What should I keep in mind when I plan a long walk in the hills?",
)
REPLY_TOKENS = 40
_HEARD_FOR = 1.0  # seconds of the reply, after which it is spoken over
_LOUD = 0.05  # of the peak


def recorded(client: Client, text: str) -> Audio:
    """The text in the server's own voice, without the silence at either end."""
    chunks = list(client.speak(text, seed=0))
    return trimmed(Audio(np.concatenate([c.samples for c in chunks]), chunks[0].sample_rate))


def trimmed(audio: Audio) -> Audio:
    (loud,) = np.nonzero(np.abs(audio.samples) > _LOUD * np.abs(audio.samples).max(initial=0))
    return Audio(audio.samples[loud[0] : loud[-1]], audio.sample_rate) if len(loud) else audio


@dataclass
class _User:
    """Asks a question, listens for a while, and then speaks over the reply."""

    question: Audio
    asked: float = 0  # when the question ended
    spoke_over: float = 0
    sounded: list[float] = field(default_factory=list)  # when each block of the reply ended
    leaving: threading.Event = field(default_factory=threading.Event)

    def hear(self, audio: Audio) -> None:
        self.sounded.append(time.monotonic() + audio.seconds)

    def speak(self) -> Iterator[Audio]:
        rate = self.question.sample_rate
        silence = Audio(np.zeros(round(BLOCK * rate), np.float32), rate)
        yield from [silence] * 10
        yield self.question
        self.asked = time.monotonic()
        while len(self.sounded) * BLOCK < _HEARD_FOR and not self.leaving.is_set():
            yield silence
        self.spoke_over = time.monotonic()
        yield self.question


def time_turn(client: Client, question: Audio) -> dict[str, Any]:
    options = {"max_tokens": REPLY_TOKENS, "temperature": 0}
    user, speaker, first_audio, tokens = _User(question), Speaker(24_000), 0.0, 0
    inputs = speaker.beside(spoken_by_the_clock(user.speak()), hold=False)
    with played_by_the_clock(speaker, user.hear):
        try:
            for output in client.talk(inputs, language="en", options=options):
                speaker.give(output)
                if isinstance(output.item, Audio):
                    first_audio = first_audio or time.monotonic()
                elif isinstance(output.item, Finish):
                    tokens = tokens or output.item.output_tokens
                elif isinstance(output.item, TurnReport):
                    report = output.item
                    if report.reply or report.error:
                        break
        finally:
            user.leaving.set()
    if not first_audio:
        raise CorestageError("the conversation gave no reply")
    return {
        "reply_tokens": tokens,
        "silence_ms": 1000 * report.silence_seconds,
        **{f"{stage.stage}_ms": 1000 * stage.seconds for stage in report.stages},
        "first_audio_ms": 1000 * sum(stage.seconds for stage in report.stages),
        "from_last_sound_ms": 1000 * (first_audio - user.asked),
        "stop_ms": 1000 * (user.sounded[-1] - user.spoke_over) if report.interrupted else None,
    }
