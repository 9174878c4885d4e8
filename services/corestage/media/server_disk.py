"""What a server keeps on disk for a client, who is told the cause of a failure but no path."""

import asyncio
import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

from corestage_stages import InvalidRequest, Unavailable

log = logging.getLogger(__name__)


@contextmanager
def storing(what: str) -> Iterator[None]:
    try:
        yield
    except (OSError, InvalidRequest) as error:
        cause = error if isinstance(error, OSError) else error.__cause__  # as in `draft_of`
        if not isinstance(cause, OSError):
            raise
        log.warning("cannot store %s: %s", what, cause)
        raise Unavailable(f"the server cannot store {what}: {cause.strerror}") from None


@contextmanager
def spool(most_in_memory: int) -> Iterator[IO[bytes]]:
    """A temporary file. Closing it would repeat a write that failed, and hide the first error."""
    file = tempfile.SpooledTemporaryFile(most_in_memory)  # noqa: SIM115
    try:
        yield file
    finally:
        with suppress(OSError):
            file.close()


async def append(file: IO[bytes], data: bytes, what: str) -> None:
    """Nothing stays in a buffer, where a full disk would show only once the file is read."""

    def write() -> None:
        file.write(data)
        file.flush()

    with storing(what):
        await asyncio.to_thread(write)
