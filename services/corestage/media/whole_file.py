"""Write a file so that it appears, or replaces an older one, only once all of it is there."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from corestage_stages import InvalidRequest

DRAFT = ".corestage-"  # how the name of one starts
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def is_stream(path: Path) -> bool:
    """A named pipe or a device, which must be written in place."""
    return path.exists() and not path.is_file()


@contextmanager
def writing_to(name: Path | str) -> Iterator[None]:
    """A write that finds no room does not say where. This gives its error the `name`."""
    try:
        yield
    except OSError as error:
        unnamed = not error.filename or DRAFT in str(error.filename)
        if error.errno in _NO_ROOM and unnamed:
            raise OSError(error.errno, os.strerror(error.errno), str(name)) from None
        raise


@contextmanager
def draft_of(path: Path, keep: bool = True, folder: Path | None = None) -> Iterator[Path]:
    """The draft lies beside the file, or in a `folder` on the same disk."""
    final = path.resolve()
    draft = (folder or final.parent) / f"{DRAFT}{secrets.token_hex(8)}{final.suffix}"
    try:
        draft.touch()
    except OSError as error:
        raise InvalidRequest(f"cannot write {path}: {error.strerror}") from error
    try:
        with writing_to(path):
            with suppress(FileNotFoundError):
                shutil.copymode(final, draft)
            yield draft
            if keep:
                with draft.open("rb") as written:
                    os.fsync(written)
                draft.replace(final)
    finally:
        draft.unlink(missing_ok=True)


def write_whole(path: Path, data: bytes | bytearray) -> None:
    if is_stream(path):
        with writing_to(path):
            path.write_bytes(data)
    else:
        with draft_of(path) as draft:
            draft.write_bytes(data)


def check_room(path: Path) -> None:
    """Find out now that the file cannot be written, and not after an hour's work."""
    with draft_of(path, keep=False) as draft:
        draft.write_bytes(b"\0")
