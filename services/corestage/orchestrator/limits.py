"""Hold a request to the `[limits]` of the config."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterable, Awaitable
from typing import NoReturn, TypeVar

from corestage.deployment.config import LimitsConfig
from corestage_stages import Audio, DeadlineExceeded, Media, Message, Overloaded, Sentence, Text

T = TypeVar("T")


def past_limit(limits: LimitsConfig, name: str, retry_after: int = 0) -> Overloaded:
    value = getattr(limits, name)
    return Overloaded(f"the request is past the server's limit: {name} = {value:.15g}", retry_after)


def idle_error(limits: LimitsConfig) -> DeadlineExceeded:
    return DeadlineExceeded(f"the client did nothing for idle_seconds = {limits.idle_seconds:g}")


async def bounded(items: AsyncIterable[T], limits: LimitsConfig) -> AsyncGenerator[T, None]:
    """A caller's input, until there is too much of any kind."""
    used = dict.fromkeys(("text_characters", "upload_bytes", "audio_seconds"), 0.0)
    async for item in items:
        match item:
            case Text(text=text) | Sentence(text=text):
                used["text_characters"] += len(text)
            case Message():
                used["text_characters"] += len(item.role) + len(item.content)
            case Media():
                used["upload_bytes"] += len(item.data)
            case Audio():
                used["audio_seconds"] += item.seconds
        for name, amount in used.items():
            if amount > getattr(limits, name):
                raise past_limit(limits, name)
        yield item


class Patience:
    """Runs out when we wait for a client that neither sends nor reads."""

    def __init__(self, limits: LimitsConfig) -> None:
        self._limits, self._waits, self._since = limits, 0, time.monotonic()

    async def wait_for(self, client: Awaitable[T]) -> T:
        self._waits, self._since = self._waits + 1, time.monotonic()
        try:
            return await client
        finally:
            self._waits, self._since = self._waits - 1, time.monotonic()

    async def read(self, inputs: AsyncIterable[T]) -> AsyncGenerator[T, None]:
        pending = aiter(inputs)
        while (item := await self.wait_for(anext(pending, None))) is not None:
            yield item

    async def run_out(self) -> NoReturn:
        while True:
            waited = time.monotonic() - self._since if self._waits else 0
            if waited >= self._limits.idle_seconds:
                raise idle_error(self._limits)
            await asyncio.sleep(self._limits.idle_seconds - waited)
