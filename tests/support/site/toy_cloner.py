"""A voice that needs no weights. It says its reference recording back, and notes its request."""

import json

import numpy as np

from corestage_stages import (
    Audio,
    Description,
    GeneratorStage,
    InvalidRequest,
    Sentence,
    StageType,
    hookimpl,
)

RATE = 24_000


class Cloner(GeneratorStage):
    def __init__(self, spec):
        pass

    def describe(self):
        return Description(languages=("en", "de"), input_sample_rate=RATE)

    async def run(self, request, context):
        items = [item async for item in context.inputs]
        recording = [item for item in items if isinstance(item, Audio)]
        if not recording or items[: len(recording)] != recording:
            raise InvalidRequest("a recording must come before the text")
        assert {audio.sample_rate for audio in recording} == {RATE}
        if requests := request.options.get("requests"):
            noted = {
                "voice": request.voice,
                "language": request.language,
                "reference_text": request.options.get("reference_text"),
                "text": " ".join(item.text.strip() for item in items[len(recording) :]),
            }
            with open(requests, "a") as file:
                print(json.dumps(noted), file=file)
        yield Audio(np.concatenate([audio.samples for audio in recording]), RATE)


@hookimpl
def corestage_stages():
    options = {"reference_text": "what the recording says", "requests": "a file that lists them"}
    return [
        StageType(kind="ar", takes=(Sentence, Audio), gives=(Audio,), load=Cloner, options=options)
    ]


@hookimpl
def corestage_claims(model):
    return model == "cloner"
