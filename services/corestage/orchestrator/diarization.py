"""Feed the stage that tells speakers apart, which needs the recording as well as its words."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable, Sequence
from dataclasses import dataclass

from corestage.orchestrator import audio_in
from corestage_stages import Audio, Item, Segment


@dataclass(frozen=True)
class KnownSpeaker:
    name: str
    recording: Audio


class Tee:
    """Copies audio on its way to a recogniser. The slower stage sets the pace, so none piles up."""

    def __init__(self) -> None:
        self._queue: asyncio.Queue[Item | Exception | None] = asyncio.Queue(1)

    async def copying(self, items: AsyncIterable[Item]) -> AsyncGenerator[Item, None]:
        async for item in items:
            if isinstance(item, Audio):
                await self._queue.put(item)
            yield item

    async def read(self, transcript: AsyncIterable[Item]) -> None:
        """Pull the recogniser's segments, and with them the audio that it hears."""
        try:
            async for item in transcript:
                if isinstance(item, Segment) and item.text:
                    await self._queue.put(item)
        except Exception as error:
            await self._queue.put(error)
        else:
            await self._queue.put(None)

    async def merged(self) -> AsyncGenerator[Item, None]:
        """The copies and the segments, as they come."""
        while (item := await self._queue.get()) is not None:
            if isinstance(item, Exception):
                raise item
            yield item


async def introduced(
    speakers: Sequence[KnownSpeaker], items: AsyncIterable[Item], rate: int
) -> AsyncGenerator[Item, None]:
    """Each speaker's name and recording, and then `items`."""
    for speaker in speakers:
        yield Segment("", 0, 0, speaker=speaker.name)
        yield await audio_in.at_rate(speaker.recording, rate)
    async for item in items:
        yield item
