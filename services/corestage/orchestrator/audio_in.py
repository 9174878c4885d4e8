"""Prepare a stream of audio for the stage that hears it."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable
from contextlib import aclosing
from dataclasses import dataclass, replace

import numpy as np
import soxr

from corestage.media.samples import Limiter
from corestage.orchestrator.upload import Upload, gathered
from corestage.wire.limits import Limits
from corestage_stages import Audio, Item, Progress, Text

_BRIEF = 1.0  # seconds of audio that take less time to resample than to hand to a thread


async def decoded(
    items: AsyncIterable[Item], limits: Limits, track: int = 0
) -> AsyncGenerator[Item, None]:
    """Each file among `items` as audio, and all audio within full scale."""
    length, limiter = Length(limits), Limiter()
    async with aclosing(gathered(items)) as inputs:
        async for item in inputs:
            if isinstance(item, Upload):
                async with aclosing(item.audio(track)) as outputs:
                    async for output in outputs:
                        length.count(output)
                        yield output
            elif isinstance(item, Audio):
                yield replace(item, samples=limiter.limit(item.samples, item.sample_rate))
            else:
                yield item
    for notice in limiter.notices():
        yield notice


@dataclass
class Length:
    """Refuses decoded sound that is past `audio_seconds`, or that promises to be."""

    limits: Limits
    seconds: float = 0

    def count(self, item: Item) -> None:
        self.seconds += item.seconds if isinstance(item, Audio) else 0
        promised = item.total if isinstance(item, Progress) else 0
        if max(self.seconds, promised) > self.limits.audio_seconds:
            raise self.limits.exceeded("audio_seconds")


async def resampled(items: AsyncIterable[Item], rate: int) -> AsyncGenerator[Item, None]:
    """Audio at `rate`. Joined recordings may differ in rate, so each run gets its own filter."""
    source, stream = rate, None

    def tail() -> list[Audio]:
        nothing = np.zeros(0, np.float32)
        return [Audio(stream.resample_chunk(nothing, last=True), rate)] if stream else []

    async for item in items:
        if isinstance(item, Text) or (isinstance(item, Audio) and item.sample_rate != source):
            for audio in tail():
                yield audio
            source = item.sample_rate if isinstance(item, Audio) else rate
            stream = soxr.ResampleStream(source, rate, 1) if source != rate else None
        if not (isinstance(item, Audio) and stream):
            yield item
        elif item.seconds <= _BRIEF:
            yield Audio(stream.resample_chunk(item.samples), rate, item.span)
        else:
            samples = await asyncio.to_thread(stream.resample_chunk, item.samples)
            yield Audio(samples, rate, item.span)
    for audio in tail():
        yield audio


async def preceded_by(
    recording: Audio, items: AsyncIterable[Item], rate: int
) -> AsyncGenerator[Item, None]:
    """All of a recording, at `rate` unless that is zero, and then `items`."""
    yield await at_rate(recording, rate)
    async for item in items:
        yield item


async def at_rate(recording: Audio, rate: int) -> Audio:
    if rate in (0, recording.sample_rate):
        return recording
    samples = await asyncio.to_thread(soxr.resample, recording.samples, recording.sample_rate, rate)
    return Audio(samples, rate)
