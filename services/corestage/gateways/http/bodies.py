"""Bound a request's body, and once it has come, stop the work if the client leaves."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from dataclasses import dataclass

from starlette.datastructures import FormData, Headers, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from corestage.media.server_disk import storing
from corestage.orchestrator.traffic import Traffic
from corestage.wire.codec import MAX_PIECE_BYTES
from corestage.wire.limits import MAX_FORM_FIELDS, MAX_FORM_FILES, SMALL_BYTES, SPOOL_BYTES, Lease
from corestage.wire.tasks import in_background
from corestage_stages import InvalidRequest, Media


def is_form(headers: Headers) -> bool:
    return headers.get("content-type", "").startswith("multipart/form-data")


@dataclass(frozen=True)
class BoundedBodies:
    """Adds to the scope a `cleanup` stack, and a `lease` for what is kept in memory."""

    app: ASGIApp
    traffic: Traffic

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        headers, limits = Headers(scope=scope), self.traffic.limits
        self._check(headers, int(headers.get("content-length", 0)))
        size, whole, answered = 0, asyncio.Event(), False

        async def receiving() -> Message:
            nonlocal size
            try:
                async with asyncio.timeout(limits.idle_seconds):
                    message = await receive()
            except TimeoutError:
                raise limits.idle_error() from None
            size += len(message.get("body", b""))
            self._check(headers, size)
            if not is_form(headers):
                lease.resize(size)
            if not message.get("more_body"):
                whole.set()
            return message

        async def sending(message: Message) -> None:
            nonlocal answered
            answered = message["type"] == "http.response.body" and not message.get("more_body")
            await send(message)

        async def notice_leaving() -> None:
            await whole.wait()
            await receive()
            if not answered:  # which the server reports in the same way
                raise ClientDisconnect

        async with AsyncExitStack() as cleanup:
            lease = cleanup.enter_context(self.traffic.buffers.lease())
            if scope["method"] == "POST":
                cleanup.enter_context(self.traffic.request())
            async with in_background(notice_leaving()):
                await self.app({**scope, "cleanup": cleanup, "lease": lease}, receiving, sending)

    def _check(self, headers: Headers, size: int) -> None:
        limits = self.traffic.limits
        if is_form(headers):  # its files go to disk, and `_FormParser` counts the rest
            if size > limits.upload_bytes + SMALL_BYTES:
                raise limits.exceeded("upload_bytes")
        elif size > limits.text_bytes:
            raise limits.exceeded("text_characters")


async def read_form(http: Request) -> FormData:
    """Its files last until the request ends."""
    try:
        with storing("the upload"):
            form = await _FormParser(http).parse()
    except MultiPartException as error:
        raise InvalidRequest(error.message) from None
    http.scope["cleanup"].push_async_callback(form.close)
    return form


async def file_pieces(file: UploadFile) -> AsyncIterator[Media]:
    await file.seek(0)
    while data := await file.read(MAX_PIECE_BYTES):
        yield Media(data, more=True)
    yield Media(b"")


class _FormParser(MultiPartParser):
    """Starlette's bounds each text field, but not their sum."""

    spool_max_size = SPOOL_BYTES

    def __init__(self, http: Request) -> None:
        self._lease: Lease = http.scope["lease"]
        super().__init__(
            http.headers,
            http.stream(),
            max_files=MAX_FORM_FILES,
            max_fields=MAX_FORM_FIELDS,
            max_part_size=self._lease.pool.limits.text_bytes,  # a data URL may have megabytes
        )

    def on_header_value(self, data: bytes, start: int, end: int) -> None:
        self._hold(end - start)
        super().on_header_value(data, start, end)

    def on_part_data(self, data: bytes, start: int, end: int) -> None:
        if self._current_part.file is None:
            self._hold(end - start)
        super().on_part_data(data, start, end)

    def _hold(self, size: int) -> None:
        limits = self._lease.pool.limits
        self._lease.add(size)
        if self._lease.size > limits.text_bytes:
            raise limits.exceeded("text_characters")
