"""What a request asks, and the whole result that the toy stages must give for it."""

import string
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from corestage_stages import Audio
from tests.support import media

HANG = 90  # seconds. No request takes this long, unless it has hung
EXTRA = "toy-two"  # the model that comes and goes
SPEECH, TALK = ("the-ar", "the-vocoder"), ("the-asr", "the-chat", "the-ar", "the-vocoder")
HEARD = "heard it"
_PACE = 0.01  # seconds for each word, so that faults find requests under way


class Refused(Exception):
    """The server's error, in its own words."""


class CutOff(Exception):
    """The connection ended where its protocol says that more must come."""


@dataclass(frozen=True)
class Kind:
    ask: Callable[[str, "Case"], None]
    """Makes the request to an address, and asserts that its result is whole."""
    gateway: str
    stages: tuple[str, ...]
    stores: bool
    """It needs room on the server's disk."""
    cut_short: bool
    """Once its reply has begun, its protocol has no other way to fail."""

    @property
    def name(self):
        return f"{self.gateway} {self.ask.__name__}"


def kinds_on(gateway):
    """A list, and a decorator that adds to it."""
    kinds = []

    def using(*stages, stores=False, cut_short=False):
        return lambda ask: kinds.append(Kind(ask, gateway, stages, stores, cut_short))

    return kinds, using


def speech_of(text):
    values = [len(word) / 128 for word in text.split()]
    return Audio(np.repeat(values, 2400).astype(np.float32), 24_000).pcm16()


@dataclass(frozen=True)
class Case:
    text: str
    seconds: float
    """Of its recording, which is too long for the server to hold in memory."""

    @classmethod
    def random(cls, rng):
        words = (
            "".join(rng.choices(string.ascii_lowercase, k=rng.randint(3, 9))) for _ in range(16)
        )
        return cls(" ".join(words), rng.randint(21, 25) / 10)

    @property
    def speech(self):
        return speech_of(self.text)

    @property
    def sound(self):
        return Audio(media.tone(3)[: round(self.seconds * media.RATE)], media.RATE)

    @property
    def recording(self):
        return media.wav(self.sound.samples, subtype="PCM_16")

    @property
    def picture(self):
        return self.text.encode() * self.drawing["repeat"]

    @property
    def speaking(self):
        return {"pause": _PACE}

    @property
    def chatting(self):
        return {"reply": self.text, "word_seconds": _PACE}

    @property
    def drawing(self):
        return {"steps": 16, "repeat": 200}
