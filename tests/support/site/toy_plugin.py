"""Stages of all four kinds that need no weights, and misbehave on request.

The `ar` stage gives one frame for each word. The vocoder makes each frame 0.1 s of audio whose
samples all hold the frame's value. The model's name chooses how loading goes.
"""

import os
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from corestage_stages import (
    Audio,
    Description,
    Finish,
    Frames,
    GeneratorStage,
    Media,
    Progress,
    Segment,
    Sentence,
    Span,
    StageType,
    Text,
    Voice,
    hookimpl,
)

RATE = 24_000
PID = str(os.getpid())
OPTIONS = {
    "journal": "a file in which each stage notes what it does",
    "repeat": "how many frames each word makes",
    "steps": "how many a picture takes",
    "pause": "seconds that each frame takes",
    "clock": "true starts each frame's span at the time at which it was made",
    "spanless": "true leaves the span out of frames and audio",
    "in_one_go": "true says nothing until it has read every sentence",
    "quiet": "true gives no partial transcript",
    "fatal_to": "the process that exits in place of giving its first output",
    "fault": "KIND:raise, KIND:exit, KIND:hang or KIND:cap, on that stage's third output",
}


def clock():
    """Microseconds, wrapped to fit in a span."""
    return time.monotonic_ns() // 1000 % 2**32


class Toy(GeneratorStage):
    def __init__(self, spec):
        self.model = spec.model
        print("toy stages print as they load")
        if spec.model.endswith(("toy-unloadable", "/unloadable")):
            raise RuntimeError("the weights are cursed")
        if spec.model.startswith("toy/"):  # each of a voice's two stages holds half of its file
            folder = Path(os.environ["HF_HUB_CACHE"], f"models--{spec.model.replace('/', '--')}")
            with (file := next(folder.glob("snapshots/*/model.safetensors"))).open("rb") as weights:
                self.weights = weights.read(file.stat().st_size // 2)

    def warm_up(self):
        """A model that is a folder stays cold until a file called `go` appears there.

        Meanwhile it adds to any file there that is called `download`.
        """
        if os.path.isdir(self.model):
            Path(self.model, f"{self.kind}.warming").touch()
            while not Path(self.model, "go").exists():
                if (download := Path(self.model, "download")).exists():
                    with download.open("ab") as file:
                        file.write(bytes(1000))
                time.sleep(0.01)

    async def run(self, request, context):
        def note(event):
            if journal := request.options.get("journal"):
                with open(journal, "a") as file:
                    print(self.kind, event, file=file)

        note("open-with-deadline" if context.deadline else "open")
        try:
            count = 0
            async for item in self.outputs(request, context.inputs):
                count += 1
                fault = request.options.get("fault", "") if count == 3 else ""
                if fault == f"{self.kind}:raise":
                    raise RuntimeError("out of cheese")
                if fault == f"{self.kind}:exit" or request.options.get("fatal_to") == PID:
                    os._exit(3)
                if fault == f"{self.kind}:hang":
                    time.sleep(3600)
                if fault == f"{self.kind}:cap":
                    yield Finish("length")
                    return
                note("output")
                if request.flag("spanless", False):
                    item = replace(item, span=Span())
                yield item
        finally:
            note("close")


class Talker(Toy):
    kind = "ar"

    def describe(self):
        return Description(
            voices=(Voice("ada", "en-GB"), Voice("uwe", "de")), languages=("en", "de")
        )

    def tokenize(self, text, request):
        return list(text.encode())

    async def outputs(self, request, inputs):
        if request.flag("in_one_go", False):
            words = [word async for sentence in inputs for word in sentence.text.split()]
            yield Frames(np.full((len(words), 1), 0.5), "toy", self.model, 10)
        async for sentence in inputs:
            for word in sentence.text.split():
                for _ in range(int(request.number("repeat", 1, 1, 1e9))):
                    time.sleep(request.number("pause", 0, 0, 10))
                    span = sentence.span
                    if request.flag("clock", False):
                        span = Span(clock(), 2**32 - 1)  # the host would replace one with no end
                    yield Frames(np.full((1, 1), len(word) / 128), "toy", self.model, 10, span)


class Vocoder(Toy):
    kind = "vocoder"

    async def outputs(self, request, inputs):
        async for frames in inputs:
            yield Audio(np.repeat(frames.data[:, 0], RATE // 10), RATE, frames.span)


class Listener(Toy):
    kind = "asr"

    def describe(self):
        return Description(input_sample_rate=16_000)

    async def outputs(self, request, inputs):
        if not request.flag("quiet", False):
            yield Segment("a wrong guess", 0, 0, partial=True)
        seconds = sum([audio.seconds async for audio in inputs])
        yield Segment("heard it", 0, seconds)


class Painter(Toy):
    kind = "diffusion"

    async def outputs(self, request, inputs):
        repeat, steps = (request.integer(name, 1, 1, 10**9) for name in ("repeat", "steps"))
        parts = [i.data if isinstance(i, Media) else i.text.encode() async for i in inputs]
        for step in range(1, steps + 1):
            yield Progress(step, steps, "steps")
            time.sleep(0.01)
        yield Media(b"".join(parts) * repeat, "image/toy")


@hookimpl
def corestage_stages():
    return [
        StageType(
            kind=stage.kind,
            takes=(takes, Media) if stage is Painter else (takes,),
            gives=(gives,),
            load=stage,
            frame_format="toy",
            options=OPTIONS,
        )
        for stage, takes, gives in (
            (Listener, Audio, Segment),
            (Talker, Sentence, Frames),
            (Vocoder, Frames, Audio),
            (Painter, Text, Media),
        )
    ]


@hookimpl
def corestage_claims(model):
    return model.startswith("toy")
