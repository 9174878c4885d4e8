"""Write a file so that it appears, or replaces an older one, only once all of it is there."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from corestage_stages import InvalidRequest


def is_stream(path: Path) -> bool:
    """A named pipe or a device, which must be written in place."""
    return path.exists() and not path.is_file()


@contextmanager
def draft_of(path: Path, keep: bool = True) -> Iterator[Path]:
    final = path.resolve()
    draft = final.with_name(f".corestage-{os.getpid()}{final.suffix}")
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
