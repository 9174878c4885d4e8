"""Bound a request's body, and once it has come, stop the work if the client leaves."""

import asyncio
from contextlib import AsyncExitStack
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from corestage.orchestrator.limits import idle_error, past_limit
from corestage.orchestrator.traffic import Traffic
from corestage.wire.tasks import first_of

_ESCAPED = 12  # bytes that JSON may take for one character
_OTHER_FIELDS = 1 << 16  # bytes


@dataclass(frozen=True)
class Uploads:
    app: ASGIApp
    traffic: Traffic

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        headers, size = Headers(scope=scope), 0
        self._check(headers, int(headers.get("content-length", 0)))
        whole, answered = asyncio.Event(), False

        async def receiving() -> Message:
            nonlocal size
            try:
                async with asyncio.timeout(self.traffic.limits.idle_seconds):
                    message = await receive()
            except TimeoutError:
                raise idle_error(self.traffic.limits) from None
            self._check(headers, size := size + len(message.get("body", b"")))
            if not message.get("more_body"):
                whole.set()
            return message

        async def sending(message: Message) -> None:
            nonlocal answered
            answered = message["type"] == "http.response.body" and not message.get("more_body")
            await send(message)

        async def left() -> None:
            await whole.wait()
            await receive()
            if answered:  # which the server reports in the same way
                await asyncio.Future()

        async with AsyncExitStack() as cleanup:
            if scope["method"] == "POST":
                cleanup.enter_context(self.traffic.visit())
            await first_of(self.app({**scope, "cleanup": cleanup}, receiving, sending), left())

    def _check(self, headers: Headers, size: int) -> None:
        limits = self.traffic.limits
        if headers.get("content-type", "").startswith("multipart/form-data"):  # it goes to disk
            if size > limits.upload_bytes + _OTHER_FIELDS:
                raise past_limit(limits, "upload_bytes")
        elif size > _ESCAPED * limits.text_characters + _OTHER_FIELDS:
            raise past_limit(limits, "text_characters")
