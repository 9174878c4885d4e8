"""Transcripts for the page, of a file or of the microphone, with every word's time."""

from collections.abc import AsyncIterable
from contextlib import suppress
from dataclasses import replace

from pydantic import BaseModel
from starlette.requests import Request as HttpRequest
from starlette.responses import Response
from starlette.websockets import WebSocket, WebSocketDisconnect

from corestage.gateways.http.bodies import file_pieces
from corestage.gateways.http.errors import BadParameter
from corestage.gateways.http.replies import event_stream
from corestage.gateways.playground import messages
from corestage.orchestrator.catalogue import Catalogue
from corestage.orchestrator.chain import Chain, Emit, Items
from corestage_stages import Item, Priority, Request


class _Choices(BaseModel):
    model: str = ""
    language: str = ""
    speakers: str = "off"


async def transcribe(catalogue: Catalogue, http: HttpRequest) -> Response:
    asked, recording = await messages.read_choices(http, _Choices)
    if not recording:
        raise BadParameter("file", "there is no recording")
    outputs = _chain(catalogue, asked, live=False).outputs(file_pieces(recording))
    return event_stream(messages.as_events(outputs))


async def dictate(catalogue: Catalogue, page: WebSocket) -> None:
    """The URL has the `choices`. Any text from the page ends the audio."""

    async def microphone() -> Items:
        async for message in messages.received(page):
            if isinstance(message, str):
                return
            yield message

    async def dictation(audio: AsyncIterable[Item], send: Emit) -> None:
        with suppress(WebSocketDisconnect):  # closing the page is no failure of the request's
            await replace(chain, inner=True).run(audio, send)
            await page.send_json(messages.DONE)
            await page.close()

    async def send(item: Item, _: str) -> None:
        await page.send_json(messages.as_event(item))

    async with messages.accepted(page):
        asked = messages.parsed(_Choices, page.query_params.get("choices", "{}"))
        chain = _chain(catalogue, asked, live=True)
        await chain.serve(dictation, microphone(), send)


def _chain(catalogue: Catalogue, asked: _Choices, live: bool) -> Chain:
    model = catalogue.find("transcribe", asked.model)
    request = Request(language=asked.language, options={"speakers": asked.speakers})
    priority = Priority.LIVE if live else Priority.NORMAL
    return catalogue.chain(model, request, priority, live=live, word_timestamps=True)
