"""The server's events on their way to the client."""

import asyncio
import json
import secrets
from typing import Any, NoReturn

from starlette.websockets import WebSocket

from corestage.gateways.http.errors import error_body
from corestage.gateways.openai.realtime.shapes import Refusal


def new_id(kind: str) -> str:
    return f"{kind}_{secrets.token_hex(12)}"


class Outbox:
    """Posting never waits, so events that belong together are not parted by another task's."""

    def __init__(self, socket: WebSocket) -> None:
        self._socket = socket
        self._queue: asyncio.Queue[str] = asyncio.Queue()

    def post(self, type: str, **fields: Any) -> None:
        self._queue.put_nowait(json.dumps({"type": type, "event_id": new_id("event"), **fields}))

    async def emptied(self) -> None:
        await self._queue.join()

    async def deliver(self) -> NoReturn:
        while True:
            await self._socket.send_text(await self._queue.get())
            self._queue.task_done()


def described_error(error: Exception) -> dict[str, Any]:
    body: dict[str, Any] = error_body(error)["error"]
    if isinstance(error, Refusal):
        return body | {"code": error.code, "param": error.param}
    usual = "invalid_value" if body["type"] == "invalid_request_error" else body["type"]
    return body | {"code": body["code"] or usual}
