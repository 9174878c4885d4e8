"""Replies that are sent as they are made."""

import json
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any, TypeAlias

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from corestage.gateways.http.errors import error_body

Events: TypeAlias = AsyncGenerator[dict[str, Any], None]


class Streamed(Response):
    """The headers wait for the first chunk, so that a refusal still gets its status code."""

    def __init__(self, chunks: AsyncGenerator[bytes, None], media_type: str) -> None:
        self._chunks, self.media_type = chunks, media_type
        self.init_headers({"Cache-Control": "no-store", "X-Accel-Buffering": "no"})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with aclosing(self._chunks) as chunks:
            chunk = await anext(chunks, None)
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            while chunk is not None:
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
                chunk = await anext(chunks, None)
        await send({"type": "http.response.body"})


def event_stream(events: Events, *, ending: bool = False) -> Streamed:
    """Server-sent events. A late error is the last of them. Chats have an `ending`."""

    async def lines() -> AsyncGenerator[bytes, None]:
        begun = False
        try:
            async with aclosing(events):
                async for event in events:
                    begun = True
                    yield _line(event)
        except Exception as error:
            if not begun:
                raise
            yield _line({"type": "error"} | error_body(error))
        else:
            if ending:
                yield b"data: [DONE]\n\n"

    return Streamed(lines(), "text/event-stream")


def _line(event: dict[str, Any]) -> bytes:
    return f"data: {json.dumps(event)}\n\n".encode()
