"""The playground's conversation: the gRPC `Talk` call on a WebSocket, which a browser can open.

The page sends 16-bit samples at the `rate` that its URL gives, and `Played` as JSON. It is sent
each event as JSON, with its `type` and `turn`.
"""

import base64
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import asdict

from pydantic import TypeAdapter
from starlette.websockets import WebSocket, WebSocketDisconnect

from corestage.conversation.dialogue import converse
from corestage.gateways.http.errors import error_body
from corestage.orchestrator.router import Router
from corestage.records.events import Event, Played
from corestage.wire.codec import FIELDS
from corestage_stages import Audio, InvalidRequest, Item, Request

_PLAYED = TypeAdapter(Played)


async def talk(router: Router, page: WebSocket) -> None:
    async def inputs() -> AsyncIterator[Audio | Played]:
        while (message := await page.receive())["type"] == "websocket.receive":
            try:
                if (samples := message.get("bytes")) is not None:
                    yield Audio.from_pcm16(samples, int(page.query_params.get("rate", 0)))
                else:
                    yield _PLAYED.validate_json(message["text"])
            except ValueError as error:
                raise InvalidRequest(f"a malformed message: {error}") from None
        raise WebSocketDisconnect

    async def send(event: Item | Event, turn: int) -> None:
        fields = (
            {"pcm": base64.b64encode(event.pcm16()).decode(), "rate": event.sample_rate}
            if isinstance(event, Audio)
            else asdict(event)
        )
        await page.send_json({"type": FIELDS[type(event)], "turn": turn} | fields)

    await page.accept(next(iter(page.scope["subprotocols"]), None))
    with suppress(WebSocketDisconnect):
        try:
            await converse(router.chain("talk", Request()), inputs(), send)
        except WebSocketDisconnect:
            raise
        except Exception as error:
            await page.send_json({"type": "error"} | error_body(error))
            await page.close()
