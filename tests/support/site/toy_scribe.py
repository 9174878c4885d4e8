"""A recogniser that needs no weights. Each second of sound is a sentence of four timed words."""

import time

import numpy as np

from corestage_stages import Audio, Description, GeneratorStage, Segment, StageType, Word, hookimpl

RATE = 16_000
STALLS = 0.9  # at a second with this mean level, it only guesses from there on


def sentence(second):
    texts = ["This", "is", "second", f"{second}."]
    words = [Word(text, second + i / 4, second + (i + 1) / 4, 1) for i, text in enumerate(texts)]
    return Segment(" ".join(texts), second, second + 1, "en", words=tuple(words))


class Scribe(GeneratorStage):
    def __init__(self, spec):
        pass

    def describe(self):
        return Description(languages=("en", "de"), input_sample_rate=RATE)

    async def run(self, request, context):
        unheard, second = np.zeros(0), 0
        async for audio in context.inputs:
            unheard = np.concatenate([unheard, audio.samples])
            while len(unheard) >= RATE:
                while abs(unheard[:RATE].mean() - STALLS) < 0.05:
                    time.sleep(0.05)
                    yield Segment("and so on", second, second, partial=True)
                yield sentence(second)
                unheard, second = unheard[RATE:], second + 1


@hookimpl
def corestage_stages():
    options = {"word_timestamps": "", "live": ""}
    return [StageType(kind="asr", takes=(Audio,), gives=(Segment,), load=Scribe, options=options)]
