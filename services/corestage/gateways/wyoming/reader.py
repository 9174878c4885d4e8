"""Read a client's events a little ahead of their use, so as to notice when it leaves."""

import asyncio

from wyoming.event import Event

from corestage.wire.limits import (
    MAX_WYOMING_EVENT_BYTES,
    SMALL_BYTES,
    WYOMING_READ_AHEAD,
    BufferPool,
    Lease,
    parse_json,
)
from corestage_stages import InvalidRequest, Overloaded


class EventReader:
    def __init__(self, stream: asyncio.StreamReader, buffers: BufferPool) -> None:
        self._stream, self._buffers = stream, buffers
        self._events: asyncio.Queue[Event] = asyncio.Queue(WYOMING_READ_AHEAD)
        self._in_use = False

    async def next(self) -> Event:
        """Asking for it says that the one before has been dealt with."""
        if self._in_use:
            self._in_use = False
            self._events.task_done()
        event = await self._events.get()
        self._in_use = True
        return event

    async def read_until_closed(self) -> None:
        """Raises `asyncio.IncompleteReadError` when the client has left."""
        while True:
            with self._buffers.lease() as lease:
                await self._events.put(await self._read_event(lease))
                if lease.size > SMALL_BYTES:
                    await self._events.join()

    async def _read_event(self, lease: Lease) -> Event:
        """A line of JSON, which may give the lengths of more JSON and of a payload after it."""
        line = await self._read_line(lease)
        try:
            header = parse_json(line)
            data, payload = dict(header.get("data") or {}), None
            if length := header.get("data_length"):
                data.update(parse_json(await self._read(length, lease)))
            if length := header.get("payload_length"):
                payload = await self._read(length, lease)
            return Event(header["type"], data, payload)
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
            problem = "an event must begin with a line of JSON that names its type"
            raise InvalidRequest(problem) from None

    async def _read_line(self, lease: Lease) -> bytes:
        parts = []
        while True:
            try:
                last = await self._stream.readuntil(b"\n")
            except asyncio.LimitOverrunError as overrun:  # it is longer than the stream's buffer
                parts.append(await self._read(overrun.consumed, lease))
            else:
                lease.add(len(last))
                return b"".join([*parts, last])

    async def _read(self, size: int, lease: Lease) -> bytes:
        if lease.size + size > MAX_WYOMING_EVENT_BYTES + SMALL_BYTES:
            raise Overloaded(f"an event may have {MAX_WYOMING_EVENT_BYTES >> 20} MiB")
        lease.add(max(0, size))
        return await self._stream.readexactly(size)
