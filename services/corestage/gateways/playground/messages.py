"""What the page sends, and the events that it is sent."""

import base64
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import asdict
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from starlette.datastructures import UploadFile
from starlette.requests import Request
from starlette.websockets import WebSocket, WebSocketDisconnect

from corestage.gateways.http.bodies import is_form, read_form
from corestage.gateways.http.errors import BadParameter, error_body
from corestage.gateways.http.replies import Events
from corestage.orchestrator.chain import Items
from corestage.records.events import Event
from corestage.wire.codec import FIELDS
from corestage_stages import Audio, InvalidRequest, Item

Choices = TypeVar("Choices", bound=BaseModel)

DONE = {"type": "done"}
"""The last event. Without it, the page takes a result to be incomplete."""


def parsed(kind: type[Choices], text: str) -> Choices:
    try:
        return kind.model_validate_json(text)
    except ValidationError as failure:
        error = failure.errors()[0]
        raise BadParameter(str(next(iter(error["loc"]), "choices")), error["msg"]) from None


async def read_choices(http: Request, kind: type[Choices]) -> tuple[Choices, UploadFile | None]:
    """A form with any `file`. Its `choices` are JSON, since a form would rewrite line breaks."""
    if not is_form(http.headers):
        raise InvalidRequest("the body must be a multipart form")
    form = await read_form(http)
    file = form.get("file")
    return parsed(kind, str(form.get("choices"))), file if isinstance(file, UploadFile) else None


def as_event(item: Item | Event) -> dict[str, Any]:
    """Its `type` is named as in the protos."""
    event = {"type": FIELDS[type(item)]}
    if isinstance(item, Audio):
        pcm = base64.b64encode(item.pcm16()).decode()
        return event | {"pcm": pcm, "rate": item.sample_rate, "span": asdict(item.span)}
    return event | asdict(item)


async def as_events(items: Items) -> Events:
    async with aclosing(items):
        async for item in items:
            yield as_event(item)
    yield DONE


@asynccontextmanager
async def accepted(page: WebSocket) -> AsyncIterator[None]:
    """An error in the block is the last event that the page is sent."""
    await page.accept(next(iter(page.scope["subprotocols"]), None))
    with suppress(WebSocketDisconnect):
        try:
            yield
        except WebSocketDisconnect:
            raise
        except Exception as error:
            await page.send_json({"type": "error"} | error_body(error))
            await page.close()


async def received(page: WebSocket) -> AsyncIterator[Audio | str]:
    """Text, and 16-bit samples at the `rate` that the URL gives."""
    while (message := await page.receive())["type"] == "websocket.receive":
        if (samples := message.get("bytes")) is None:
            yield message["text"]
            continue
        try:
            rate = int(page.query_params.get("rate", 0))
        except ValueError:
            raise BadParameter("rate", "it must be a whole number") from None
        yield Audio.from_pcm16(samples, rate)
    raise WebSocketDisconnect
