"""`/v1/images/generations` and `/edits`."""

import base64
import time
from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import replace
from typing import Any, Literal

from pydantic import Field
from starlette.datastructures import UploadFile
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from corestage.gateways.http.replies import Events, event_stream
from corestage.gateways.openai.rendering import Rendering
from corestage.orchestrator.catalogue import Catalogue
from corestage_stages import Media, Progress
from corestage_stages import Request as StageRequest

_NO_TOKENS = {"input_tokens": 0, "output_tokens": 0, "total_tokens": 0} | {
    "input_tokens_details": {"image_tokens": 0, "text_tokens": 0}
}


class _Generation(Rendering):
    neutral = {  # noqa: RUF012
        "response_format": ("b64_json",),
        "background": ("auto", "opaque"),
        "quality": ("auto", "standard"),
        "moderation": ("auto", "low"),
        "output_compression": (100,),
        "frame_count": (1,),
    }
    hints = ("quality", "style", "input_fidelity")  # a model has one way of drawing

    n: int = Field(default=1, ge=1, le=10)
    output_format: Literal["png", "jpeg", "webp"] = "png"
    stream: bool = False
    partial_images: int = Field(default=0, ge=0, le=1000)


class _Edit(_Generation):
    image: UploadFile | list[UploadFile]
    mask: UploadFile | None = None
    strength: float | None = None

    def request(self, **options: object) -> StageRequest:
        return super().request(mask=True if self.mask else None, strength=self.strength, **options)


async def generate(catalogue: Catalogue, http: Request) -> Response:
    asked = await _Generation.of(http)
    return await _reply(asked, _events(catalogue, asked, [], "image_generation"))


async def edit(catalogue: Catalogue, http: Request) -> Response:
    asked = await _Edit.of(http)
    images = asked.image if isinstance(asked.image, list) else [asked.image]
    files = [*images, asked.mask] if asked.mask else images
    return await _reply(asked, _events(catalogue, asked, files, "image_edit"))


async def _reply(asked: _Generation, events: Events) -> Response:
    if asked.stream:
        return event_stream(events)
    data = [{"b64_json": event["b64_json"]} async for event in events]
    return JSONResponse(
        {"created": int(time.time()), "data": data, "output_format": asked.output_format}
    )


async def _events(
    catalogue: Catalogue, asked: _Generation, images: Sequence[UploadFile], name: str
) -> Events:
    model = asked.find(catalogue, "generate", "image/png")
    partials = asked.partial_images * asked.stream
    chooses = model.reads("format") or "output_format" in asked.model_fields_set

    def event(kind: str, data: bytes | bytearray, form: str, **more: object) -> dict[str, Any]:
        return {
            "type": f"{name}.{kind}",
            "b64_json": base64.b64encode(data).decode(),
            "output_format": form,
            "created_at": int(time.time()),
            "size": asked.size,
            "quality": "auto",
            "background": "opaque",
        } | more

    for number in range(asked.n):
        request = asked.request(format=asked.output_format if chooses else None)
        if asked.seed is not None:
            request = replace(request, seed=(asked.seed + number) % 2**64)
        chain = catalogue.chain(model, request, previews=partials > 0, num_frames=1)
        file, progress, shown = bytearray(), Progress(0, 0, "steps"), 0
        async with aclosing(chain.outputs(asked.inputs(images))) as items:
            async for item in items:
                if isinstance(item, Progress):
                    progress = item
                elif isinstance(item, Media) and not item.preview:
                    file += item.data
                elif isinstance(item, Media) and _due(shown, partials, progress):
                    form = item.mime_type.partition("/")[2]
                    place = {"partial_image_index": shown, "progress": vars(progress)}
                    yield event("partial_image", item.data, form, **place)
                    shown += 1
        yield event("completed", file, asked.output_format, usage=_NO_TOKENS)


def _due(shown: int, wanted: int, progress: Progress) -> bool:
    """Previews are spread evenly over the steps."""
    return shown < wanted and progress.done * (wanted + 1) >= progress.total * (shown + 1)
