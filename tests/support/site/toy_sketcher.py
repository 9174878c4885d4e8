"""A picture model that needs no weights. Its previews are grey, and its picture is blue."""

import io
import time

from PIL import Image

from corestage_stages import GeneratorStage, Media, Progress, StageType, Text, hookimpl


def picture(size, colour):
    Image.new("RGB", size, colour).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


class Sketcher(GeneratorStage):
    def __init__(self, spec):
        pass

    async def run(self, request, context):
        async for _ in context.inputs:
            pass
        steps = request.integer("num_inference_steps", 2, 1, 1000)
        for step in range(1, steps + 1):
            time.sleep(0.1)
            yield Progress(step, steps, "steps", 0.1 * (steps - step))
            yield Media(picture((8, 8), "grey"), "image/png", preview=True)
        size = tuple(request.integer(side, 64, 1, 1024) for side in ("width", "height"))
        yield Media(picture(size, "blue"), "image/png")


@hookimpl
def corestage_stages():
    options = dict.fromkeys(("num_inference_steps", "width", "height"), "as for a real model")
    return [
        StageType(kind="diffusion", takes=(Text,), gives=(Media,), load=Sketcher, options=options)
    ]
