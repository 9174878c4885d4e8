"""The playground's conversation: the gRPC `Talk` call on a WebSocket, which a browser can open.

The page sends 16-bit samples at the `rate` that its URL gives. All else is JSON, with a `type`
that is named as in conversation.proto. Each event that it is sent also has its `turn`.
"""

import base64
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from dataclasses import asdict
from typing import get_args

from pydantic import TypeAdapter
from starlette.websockets import WebSocket, WebSocketDisconnect

from corestage.conversation.dialogue import HungUp
from corestage.conversation.talk import converse
from corestage.gateways.http.errors import error_body
from corestage.orchestrator.router import Router
from corestage.records.events import Command, Event, TalkInput
from corestage.wire.codec import FIELDS
from corestage.wire.limits import parse_json
from corestage_stages import Audio, InvalidRequest, Item, Message, Request

_INPUTS: Mapping[str, TypeAdapter[TalkInput]] = {
    FIELDS[kind]: TypeAdapter(kind) for kind in (Message, *get_args(Command))
}


async def talk(router: Router, page: WebSocket) -> None:
    async def inputs() -> AsyncIterator[TalkInput]:
        while (message := await page.receive())["type"] == "websocket.receive":
            try:
                if (samples := message.get("bytes")) is not None:
                    yield Audio.from_pcm16(samples, int(page.query_params.get("rate", 0)))
                else:
                    yield _input(message["text"])
            except (ValueError, RecursionError) as error:
                raise InvalidRequest(f"a malformed message: {error}") from None
        raise HungUp

    async def send(event: Item | Event, turn: int) -> None:
        if isinstance(event, Audio):
            pcm = base64.b64encode(event.pcm16()).decode()
            fields = {"pcm": pcm, "rate": event.sample_rate, "span": asdict(event.span)}
        else:
            fields = asdict(event)
        try:
            await page.send_json({"type": FIELDS[type(event)], "turn": turn} | fields)
        except WebSocketDisconnect:
            raise HungUp from None

    await page.accept(next(iter(page.scope["subprotocols"]), None))
    with suppress(WebSocketDisconnect):
        try:
            await converse(router, router.chain("talk", Request()), Request(), inputs(), send)
        except Exception as error:
            await page.send_json({"type": "error"} | error_body(error))
            await page.close()


def _input(text: str) -> TalkInput:
    fields = parse_json(text.encode())
    if not (isinstance(fields, dict) and (adapter := _INPUTS.get(str(fields.get("type"))))):
        raise ValueError(f"its type must be one of {', '.join(_INPUTS)}")
    return adapter.validate_json(text)
