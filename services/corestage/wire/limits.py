"""Every bound on what a client may send or make us hold, and the means of keeping to them."""

import asyncio
import json
import re
import resource
import time
from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NoReturn, TypeVar

from corestage_stages import (
    Audio,
    DeadlineExceeded,
    Frames,
    Media,
    Message,
    Overloaded,
    Sentence,
    Text,
)

T = TypeVar("T")

# These are fixed. gRPC itself refuses a message over 4 MiB, and HTTP a head over 64 KiB.
MAX_WINDOW = 64  # items
MAX_FORM_FIELDS = 1000
MAX_FORM_FILES = 16
MAX_WEBSOCKET_MESSAGE_BYTES = 4 << 20  # a minute of the Realtime API's audio
MAX_WYOMING_EVENT_BYTES = 16 << 20
WYOMING_READ_AHEAD = 4  # small events. Nothing is read past a large one
MAX_JSON_VALUES = 200_000  # in one body or event. Parsing holds up the event loop
MAX_REPLAY_BYTES = 64 << 20  # kept for another replica: 17 minutes of audio with no word in it
MAX_JOB_INPUT_BYTES = 64 << 20
MAX_WHOLE_SPEECH_BYTES = 1 << 30  # on disk, for a reply that is not streamed: 6 hours of WAV
MAX_HISTORY_ENTRIES = 1000  # of a conversation, which then forgets its oldest
MAX_HISTORY_CHARACTERS = 8 << 20
MAX_RUNNING_JOBS = 32
MAX_SPLIT_CHANNELS = 16  # each is a session in the stage
HANDSHAKE_SECONDS = 10.0  # for TLS and HTTP/2
SMALL_BYTES = 64 << 10  # what any request may hold without drawing on `buffer_bytes`
SPOOL_BYTES = SMALL_BYTES  # of an uploaded file, beyond which it is kept on disk
_JSON_CHARACTER_BYTES = 12  # at most, when it is escaped
_JSON_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)


@dataclass(frozen=True, kw_only=True)
class Limits:
    """The `[limits]` of the config. docs/configuration.md explains them."""

    queue: int = 64
    queue_seconds: float = 30
    streams: int = 256
    connections: int = 1024
    idle_seconds: float = 300
    text_characters: int = 1_000_000
    upload_bytes: int = 4 << 30
    audio_seconds: float = 86_400
    buffer_bytes: int = 128 << 20

    @property
    def text_bytes(self) -> int:
        """Of a JSON body, or of all of a form but its files."""
        return _JSON_CHARACTER_BYTES * self.text_characters + SMALL_BYTES

    @property
    def idle_milliseconds(self) -> int:
        """For socket and gRPC options, which are 32-bit."""
        return min(int(1000 * self.idle_seconds), 2**31 - 1)

    @property
    def connections_per_port(self) -> int:
        """The three ports together must leave us descriptors for files and stages."""
        descriptors, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        return min(self.connections, descriptors * 2 // 7)

    def exceeded(self, name: str, retry_after: int = 0) -> Overloaded:
        limit = f"{name} = {getattr(self, name):.15g}"
        return Overloaded(f"the request is past the server's limit: {limit}", retry_after)

    def idle_error(self) -> DeadlineExceeded:
        return DeadlineExceeded(f"the client did nothing for idle_seconds = {self.idle_seconds:g}")


async def bounded(items: AsyncIterable[T], limits: Limits) -> AsyncGenerator[T, None]:
    """A caller's input, until there is too much of any kind. An empty text counts as one."""
    used = dict.fromkeys(("text_characters", "upload_bytes", "audio_seconds"), 0.0)
    async for item in items:
        match item:
            case Text(text=text) | Sentence(text=text):
                used["text_characters"] += len(text) or 1
            case Message():
                used["text_characters"] += item.characters or 1
            case Media():
                used["upload_bytes"] += len(item.data)
            case Audio():
                used["audio_seconds"] += item.seconds
            case Frames():
                used["upload_bytes"] += item.data.nbytes
        for name, amount in used.items():
            if amount > getattr(limits, name):
                raise limits.exceeded(name)
        yield item


def parse_json(data: bytes) -> Any:
    """A text may be long, but a million small values would take seconds and gigabytes."""
    if len(data) > MAX_JSON_VALUES:
        structure = _JSON_STRING.sub(b"", data, count=2 * MAX_JSON_VALUES)
        if sum(map(structure.count, b",[{")) > MAX_JSON_VALUES:
            raise Overloaded(f"JSON may have {MAX_JSON_VALUES} values")
    return json.loads(data)


class BufferPool:
    """Counts the input that all clients together have us hold in memory, against `buffer_bytes`."""

    def __init__(self, limits: Limits) -> None:
        self.limits, self.used = limits, 0

    @contextmanager
    def lease(self, free: int = SMALL_BYTES) -> Iterator["Lease"]:
        """Its first `free` bytes are not counted, so a full pool still serves small requests."""
        lease = Lease(self, free)
        try:
            yield lease
        finally:
            lease.resize(0)


@dataclass
class Lease:
    pool: BufferPool
    free: int
    size: int = 0

    def resize(self, size: int) -> None:
        """A request that is alone in the pool is held only to its own limits."""
        before, after = max(0, self.size - self.free), max(0, size - self.free)
        others = self.pool.used - before
        if after > before and others and others + after > self.pool.limits.buffer_bytes:
            raise self.pool.limits.exceeded("buffer_bytes", retry_after=1)
        self.pool.used, self.size = others + after, size

    def add(self, size: int) -> None:
        self.resize(self.size + size)


class IdleTimer:
    """Expires when we wait for a client that neither sends nor reads."""

    def __init__(self, limits: Limits) -> None:
        self._limits, self._waits, self._since = limits, 0, time.monotonic()

    async def waiting(self, client: Awaitable[T]) -> T:
        self._waits += 1
        self._since = time.monotonic()
        try:
            return await client
        finally:
            self._waits -= 1
            self._since = time.monotonic()

    async def read(self, inputs: AsyncIterable[T]) -> AsyncGenerator[T, None]:
        pending = aiter(inputs)
        while (item := await self.waiting(anext(pending, None))) is not None:
            yield item

    async def expire(self) -> NoReturn:
        while True:
            waited = time.monotonic() - self._since if self._waits else 0
            if waited >= self._limits.idle_seconds:
                raise self._limits.idle_error()
            await asyncio.sleep(self._limits.idle_seconds - waited)
