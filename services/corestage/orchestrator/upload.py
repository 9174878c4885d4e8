"""A file that a caller sends. It is gathered first, as its index may be at its end."""

import asyncio
import os
import threading
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from typing import IO, TypeVar, cast

from corestage.media.server_disk import append, spool
from corestage.wire.limits import SPOOL_BYTES
from corestage_stages import InvalidRequest, Item, Media

T = TypeVar("T")


class Upload:
    """Several decoders may read it at once, each on its own thread."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._lock = file, threading.Lock()
        self.size = file.tell()

    def read_at(self, position: int, size: int) -> bytes:
        with self._lock:
            self._file.seek(position)
            return self._file.read(size)

    async def count_channels(self, track: int) -> int:
        from corestage.media.audio_files import count_channels  # FFmpeg is slow to load

        def count(file: IO[bytes]) -> Generator[int, None, None]:
            yield count_channels(file, track)

        async with aclosing(self._on_thread(count)) as counts:
            return await anext(counts)

    def audio(self, track: int, channel: int | None = None) -> AsyncGenerator[Item, None]:
        from corestage.media.audio_files import read_audio

        return self._on_thread(lambda file: read_audio(file, track, channel))

    async def _on_thread(
        self, read: Callable[[IO[bytes]], Generator[T, None, None]]
    ) -> AsyncGenerator[T, None]:
        source, thread = _Reader(self), ThreadPoolExecutor(1, "decode")
        outputs = read(cast(IO[bytes], source))

        def following() -> T | None:
            return next(outputs, None)

        try:
            while (item := await asyncio.wrap_future(thread.submit(following))) is not None:
                yield item
        finally:
            source.interrupted = True
            closed = thread.submit(outputs.close)  # after the block under way
            thread.shutdown(wait=False)
            await asyncio.shield(asyncio.wrap_future(closed))


class _Reader:
    """One decoder's place in a file. It can be made to end early, during a search for sound."""

    def __init__(self, upload: Upload) -> None:
        self._upload, self._position, self.interrupted = upload, 0, False

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._upload.size)[whence])
        return self._position

    def read(self, size: int = -1) -> bytes:
        if self.interrupted or self._position >= self._upload.size:
            return b""
        data = self._upload.read_at(self._position, size)
        self._position += len(data)
        return data


async def gathered(items: AsyncIterable[Item]) -> AsyncGenerator[Item | Upload, None]:
    """`items`, with each file's pieces as one upload, which lasts until the next item is taken."""
    with spool(SPOOL_BYTES) as file:
        async for item in items:
            if not isinstance(item, Media):
                yield item
                continue
            await append(file, item.data, "the upload")
            if not item.more:
                yield Upload(file)
                file.seek(0)
                await asyncio.to_thread(file.truncate)
        if file.tell():
            raise InvalidRequest(
                "the input ended in the middle of a file: the last piece has `more`"
            )
