"""Prepare a stream of audio for the stage that hears it."""

import asyncio
import tempfile
from collections.abc import AsyncGenerator, AsyncIterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, closing
from typing import IO

import numpy as np
import soxr

from corestage.deployment.config import LimitsConfig
from corestage.orchestrator.limits import past_limit
from corestage_stages import Audio, InvalidRequest, Item, Media, Progress, Text

_IN_MEMORY_BYTES = 16 << 20


async def decoded(items: AsyncIterable[Item], limits: LimitsConfig) -> AsyncGenerator[Item, None]:
    """Each file among `items` as audio. It is gathered first, as its index may be at its end."""
    heard = 0.0  # seconds
    with tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES) as file:
        async for item in items:
            if not isinstance(item, Media):
                yield item
                continue
            file.write(item.data)
            if not item.more:
                async with aclosing(_decode(file)) as outputs:
                    async for output in outputs:
                        heard += output.seconds if isinstance(output, Audio) else 0
                        promised = output.total if isinstance(output, Progress) else 0
                        if max(heard, promised) > limits.audio_seconds:
                            raise past_limit(limits, "audio_seconds")
                        yield output
                file.seek(0)
                file.truncate()
        if file.tell():
            raise InvalidRequest(
                "the input ended in the middle of a file: the last piece has `more`"
            )


async def _decode(file: IO[bytes]) -> AsyncGenerator[Item, None]:
    from corestage.media.audio_files import (
        read_audio,  # FFmpeg is slow to load, and speaking needs none
    )

    # On leaving, the block under way ends, and then the decoder lets go of the file.
    with closing(read_audio(file)) as outputs, ThreadPoolExecutor(1) as thread:
        while (item := await asyncio.wrap_future(thread.submit(next, outputs, None))) is not None:
            yield item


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
        if isinstance(item, Audio) and stream:
            yield Audio(stream.resample_chunk(item.samples), rate, item.span)
        else:
            yield item
    for audio in tail():
        yield audio
