"""Read a client's events a little ahead of their use, so as to notice when it leaves."""

import asyncio
from dataclasses import dataclass
from typing import cast

from wyoming.event import Event, async_read_event

from corestage.wire.limits import MAX_WYOMING_EVENT_BYTES, SMALL_BYTES, BufferPool, Lease
from corestage_stages import InvalidRequest, Overloaded

_AHEAD = 4  # small events. Nothing is read past a large one


class EventReader:
    def __init__(self, stream: asyncio.StreamReader, buffers: BufferPool) -> None:
        self._stream, self._buffers = stream, buffers
        self._events: asyncio.Queue[Event] = asyncio.Queue(_AHEAD)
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
        while await self._read_one():
            pass
        if not self._stream.at_eof():
            raise InvalidRequest("an event must begin with a line of JSON that names its type")

    async def _read_one(self) -> bool:
        with self._buffers.lease() as lease:
            counted = cast(asyncio.StreamReader, _CountedStream(self._stream, lease))
            if not (event := await async_read_event(counted)):
                return False
            await self._events.put(event)
            if lease.size > SMALL_BYTES:
                await self._events.join()
        return True


@dataclass(frozen=True)
class _CountedStream:
    """Charges one event to a lease, each part before it is read."""

    stream: asyncio.StreamReader
    lease: Lease

    async def readline(self) -> bytes:
        parts = []
        while True:
            try:
                last = await self.stream.readuntil(b"\n")
            except asyncio.LimitOverrunError as overrun:  # longer than the stream's buffer
                parts.append(await self.readexactly(overrun.consumed))
            except asyncio.IncompleteReadError:
                return b""
            else:
                self.lease.add(len(last))
                return b"".join([*parts, last])

    async def readexactly(self, size: int) -> bytes:
        if self.lease.size + size > MAX_WYOMING_EVENT_BYTES + SMALL_BYTES:
            raise Overloaded(f"an event may have {MAX_WYOMING_EVENT_BYTES >> 20} MiB")
        self.lease.add(size)
        return await self.stream.readexactly(size)
