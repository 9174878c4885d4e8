"""Prepare a stream of audio for the stage that hears it."""

import asyncio
import tempfile
from collections.abc import AsyncGenerator, AsyncIterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from typing import IO, cast

import numpy as np
import soxr

from corestage.wire.limits import SPOOL_BYTES, Limits
from corestage_stages import Audio, InvalidRequest, Item, Media, Progress, Text

_BRIEF = 1.0  # seconds of audio that take less time to resample than to hand to a thread


async def decoded(items: AsyncIterable[Item], limits: Limits) -> AsyncGenerator[Item, None]:
    """Each file among `items` as audio. It is gathered first, as its index may be at its end."""
    heard = 0.0  # seconds
    with tempfile.SpooledTemporaryFile(SPOOL_BYTES) as file:
        async for item in items:
            if not isinstance(item, Media):
                yield item
                continue
            await asyncio.to_thread(file.write, item.data)
            if not item.more:
                async with aclosing(_decode(file)) as outputs:
                    async for output in outputs:
                        heard += output.seconds if isinstance(output, Audio) else 0
                        promised = output.total if isinstance(output, Progress) else 0
                        if max(heard, promised) > limits.audio_seconds:
                            raise limits.exceeded("audio_seconds")
                        yield output
                file.seek(0)
                await asyncio.to_thread(file.truncate)
        if file.tell():
            raise InvalidRequest(
                "the input ended in the middle of a file: the last piece has `more`"
            )


async def _decode(file: IO[bytes]) -> AsyncGenerator[Item, None]:
    from corestage.media.audio_files import read_audio  # FFmpeg is slow to load

    source, thread = _Interruptible(file), ThreadPoolExecutor(1, "decode")
    outputs = read_audio(cast(IO[bytes], source))
    try:
        while (item := await asyncio.wrap_future(thread.submit(next, outputs, None))) is not None:
            yield item
    finally:
        source.interrupted = True
        closed = thread.submit(outputs.close)  # after the block under way
        thread.shutdown(wait=False)
        await asyncio.shield(asyncio.wrap_future(closed))


class _Interruptible:
    """A file that can be made to end early, for a decoder that is searching it for sound."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.interrupted = file, False
        self.seek, self.tell = file.seek, file.tell

    def read(self, size: int = -1) -> bytes:
        return b"" if self.interrupted else self._file.read(size)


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
    if rate not in (0, recording.sample_rate):
        samples = await asyncio.to_thread(
            soxr.resample, recording.samples, recording.sample_rate, rate
        )
        recording = Audio(samples, rate)
    yield recording
    async for item in items:
        yield item
