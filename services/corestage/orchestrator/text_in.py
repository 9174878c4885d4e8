"""Prepare a stream of text for the stage that reads it."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Iterable

from corestage.text.markup import strip_markup
from corestage.text.reading import read
from corestage.text.sentences import SentenceSplitter
from corestage.voices.names import leading_voice
from corestage_stages import Description, InvalidRequest, Item, Request, Segment, Sentence, Text


async def transcripts_as_text(items: AsyncIterable[Item]) -> AsyncGenerator[Item, None]:
    gap = ""
    async for item in items:
        if isinstance(item, Segment):
            yield Text(gap + item.text, flush=True)
            gap = " "
        else:
            yield item


async def sentences(
    items: AsyncIterable[Item], request: Request, stage: Description
) -> AsyncGenerator[Item, None]:
    """Each sentence as soon as it is complete, ready to speak."""
    names = (request.voice, leading_voice(request.voice))
    voices = (voice for voice in stage.voices if voice.name in names or not request.voice)
    language = request.base_language or next((voice.language for voice in voices), "")
    numbers = request.flag("read_numbers", default=True)
    spoke = False
    async for item in _split(items, SentenceSplitter(request.flag("first_clause", default=False))):
        if not isinstance(item, Sentence):
            yield item
            continue
        text = strip_markup(item.text)
        if numbers:
            text = read(text, language or "en")
        if any(map(str.isalnum, text)):
            spoke = True
            yield Sentence(text, item.span)
        else:
            await asyncio.sleep(0)  # or a flood of punctuation would hold up other requests
    if not spoke:
        raise InvalidRequest("there is nothing to say: the text has no words")


async def _split(items: AsyncIterable[Item], splitter: SentenceSplitter) -> AsyncIterator[Item]:
    async for item in items:
        ready: Iterable[Item] = splitter.feed(item) if isinstance(item, Text) else [item]
        for sentence in ready:
            yield sentence
    for sentence in splitter.feed(Text("", flush=True)):
        yield sentence
