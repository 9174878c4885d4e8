"""The playground's conversation: the gRPC `Talk` call on a WebSocket, which a browser can open.

The page sends 16-bit samples at the `rate` that its URL gives. All else is JSON, with a `type`
that is named as in conversation.proto. Each event that it is sent also has its `turn`.
"""

from collections.abc import AsyncIterator, Mapping
from typing import get_args

from pydantic import TypeAdapter
from starlette.websockets import WebSocket, WebSocketDisconnect

from corestage.conversation.dialogue import HungUp
from corestage.conversation.talk import converse
from corestage.gateways.playground import messages
from corestage.orchestrator.router import Router
from corestage.records.events import Command, Event, TalkInput
from corestage.wire.codec import FIELDS
from corestage.wire.limits import parse_json
from corestage_stages import InvalidRequest, Item, Message, Request

_INPUTS: Mapping[str, TypeAdapter[TalkInput]] = {
    FIELDS[kind]: TypeAdapter(kind) for kind in (Message, *get_args(Command))
}


async def talk(router: Router, page: WebSocket) -> None:
    async def inputs() -> AsyncIterator[TalkInput]:
        try:
            async for message in messages.received(page):
                yield _input(message) if isinstance(message, str) else message
        except (ValueError, RecursionError) as error:
            raise InvalidRequest(f"a malformed message: {error}") from None
        except WebSocketDisconnect:
            raise HungUp from None

    async def send(event: Item | Event, turn: int) -> None:
        try:
            await page.send_json(messages.as_event(event) | {"turn": turn})
        except WebSocketDisconnect:
            raise HungUp from None

    async with messages.accepted(page):
        await converse(router, router.chain("talk", Request()), Request(), inputs(), send)


def _input(text: str) -> TalkInput:
    fields = parse_json(text.encode())
    if not (isinstance(fields, dict) and (adapter := _INPUTS.get(str(fields.get("type"))))):
        raise ValueError(f"its type must be one of {', '.join(_INPUTS)}")
    return adapter.validate_json(text)
