"""The requests on which we are compared with the makers' package."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

RECORDED = Path(__file__).parent / "recorded"
TEXT = "The iPhone costs less than the café, doesn't it?"


@dataclass(frozen=True)
class Case:
    variant: str
    voice: str = ""
    language: str = "auto"
    instruction: str = ""
    frames: int = 10
    text: str = TEXT
    transcript: str = ""
    samples: int = 24_000
    """The length of the reference recording."""


CASES = {
    "custom": Case("0.6B-CustomVoice", "ryan", "english"),
    "dialect": Case("0.6B-CustomVoice", "eric", text="你好"),
    "ending": Case("0.6B-CustomVoice", "ryan", frames=400, text="Stop."),
    "instructed": Case("1.7B-CustomVoice", "ryan", "german", "Speak very slowly."),
    "designed": Case("1.7B-VoiceDesign", instruction="A low, warm voice."),
    "cloned": Case("0.6B-Base", language="english", text="Hello."),
    "cloned-wide": Case("1.7B-Base"),
    # Its text outlasts the recording's frames, and it ends inside each stride of the encoder.
    "continued": Case("0.6B-Base", language="english", transcript="A sweep.", samples=27_001),
    # This one's frames outlast its text, and the windows of both of the codec's transformers.
    "continued-long": Case("1.7B-Base", transcript="It goes up and up.", samples=280_000),
}
AUDIO_FRAMES = 10  # only so much of each case's audio is kept


def reference_recording(samples=24_000):
    t = np.arange(samples) / 24_000
    sweep = 0.3 * np.sin(2 * np.pi * (200 + 400 * t) * t)
    return (sweep + np.random.default_rng(0).normal(0, 0.02, len(t))).astype(np.float32)


def long_codes():
    """More than the 300 frames at which the makers' chunked decode departs from the exact one."""
    return np.random.default_rng(0).integers(0, 2048, (330, 16), dtype=np.int32)
