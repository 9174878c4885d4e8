"""A server of toy stages for the playground's tests, and recordings that those stages can read."""

import numpy as np

from corestage_stages import Audio
from tests.support.servers import toy_config
from tests.support.voices import wav

MARKUP = "<img/src=x/onerror=alert(1)><b>bold</b>"
REPLY = f"One two three. {MARKUP} " + "And then there is more to say. " * 6
STALL = 9  # the level at which the scribe stops making progress
WORKSHOP = f"""{toy_config()}
[stages.cloner]
model = "cloner"
[stages.scribe]
plugin = "toy-scribe"
model = "scribe"
[stages.ears]
plugin = "toy-speakers"
kind = "asr"
model = "ears"
[stages.speakers]
plugin = "toy-speakers"
kind = "diarization"
model = "who"
[stages.chat]
plugin = "toy-chat"
model = "chatter"
options = {{ reply = "{REPLY}" }}
[pipelines.slow]
stages = ["the-ar", "the-vocoder"]
options = {{ pause = 0.05 }}
[pipelines.clone]
stages = ["cloner"]
[pipelines.transcribe]
stages = ["scribe"]
[pipelines.minutes]
stages = ["ears"]
[pipelines.chat]
stages = ["chat"]
[pipelines.slow-chat]
stages = ["chat"]
options = {{ word_seconds = 0.2 }}
[pipelines.talk]
stages = ["scribe", "chat", "the-ar", "the-vocoder"]
"""


def recording(*levels):
    """A WAV file with a second at each level, which is in tenths of full scale."""
    return wav(Audio(np.repeat(np.float32(levels) / 10, 16_000), 16_000))
