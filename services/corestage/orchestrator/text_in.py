"""Prepare a stream of transcripts for a stage that reads text."""

from collections.abc import AsyncGenerator, AsyncIterable

from corestage_stages import Item, Segment, Text


async def transcripts_as_text(items: AsyncIterable[Item]) -> AsyncGenerator[Item, None]:
    gap = ""
    async for item in items:
        if isinstance(item, Segment):
            yield Text(gap + item.text, flush=True)
            gap = " "
        else:
            yield item
