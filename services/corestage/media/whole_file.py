"""Write a file so that it appears, or replaces an older one, only once all of it is there."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from corestage_stages import InvalidRequest

DRAFT = ".corestage-"  # how the name of one starts


def is_stream(path: Path) -> bool:
    """A named pipe or a device, which must be written in place."""
    return path.exists() and not path.is_file()


@contextmanager
def draft_of(path: Path, keep: bool = True, folder: Path | None = None) -> Iterator[Path]:
    """The draft lies beside the file, or in a `folder` on the same disk."""
    final = path.resolve()
    draft = (folder or final.parent) / f"{DRAFT}{os.getpid()}{final.suffix}"
    try:
        draft.touch()
    except OSError as error:
        raise InvalidRequest(f"cannot write {path}: {error.strerror}") from None
    try:
        with suppress(FileNotFoundError):
            shutil.copymode(final, draft)
        yield draft
        if keep:
            with draft.open("rb") as written:
                os.fsync(written)
            draft.replace(final)
    finally:
        draft.unlink(missing_ok=True)
