"""Tell a full or read-only disk from other failures, and measure what lies on one."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


def is_full(error: BaseException) -> bool:
    return _reports(error, errno.ENOSPC, errno.EDQUOT)


def is_read_only(error: BaseException) -> bool:
    return _reports(error, errno.EROFS, errno.EACCES)


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """The error, and each that it was raised from."""
    while error:
        yield error
        error = error.__cause__


def _reports(error: BaseException, *codes: int) -> bool:
    """Libraries in Rust and C++ give only the system's words for the code."""
    return any(os.strerror(code) in str(cause) for cause in causes(error) for code in codes)


def nearest_existing(path: Path) -> Path:
    """The folder itself, or the one in which it would be made."""
    path = path.absolute()
    return next(folder for folder in (path, *path.parents) if os.path.exists(folder))


def free_bytes(path: Path) -> int:
    return shutil.disk_usage(nearest_existing(path)).free


def size_of(path: Path) -> int:
    """Of a file, or of all the files in a folder. A link counts as the file that it names."""
    within = (Path(parent, name) for parent, _, names in os.walk(path) for name in names)
    total = 0
    for file in within if os.path.isdir(path) else [path]:
        with suppress(OSError):  # it has gone, as another process may be at work there
            total += file.stat().st_size
    return total
