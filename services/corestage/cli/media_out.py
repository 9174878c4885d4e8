"""Where pictures and video go, and what shows while they are made."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

from corestage.cli.terminal import progress_bar
from corestage.media.whole_file import draft_of, is_stream
from corestage_stages import InvalidRequest, Media, Progress, not_found

_FORMATS = {".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg", ".webp": "webp", ".mp4": "mp4"}


def names_a_format(path: Path) -> bool:
    return path.suffix.lower() in _FORMATS


def format_for(path: Path) -> str | None:
    if path.suffix and not names_a_format(path):
        raise not_found("format", path.suffix, _FORMATS)
    return _FORMATS.get(path.suffix.lower())


def suffix_of(mime_type: str) -> str:
    return next((s for s, form in _FORMATS.items() if mime_type.endswith(f"/{form}")), ".bin")


def check_writable(path: Path) -> None:
    """Find out now, and not after an hour's work."""
    if path == Path("-"):
        if sys.stdout.isatty():
            raise InvalidRequest("standard output is a terminal; pipe it, or give -o a file name")
    elif path.is_dir():
        raise InvalidRequest(f"{path} is a folder")
    elif not is_stream(path):
        with draft_of(path, keep=False):
            pass


def save(media: Media, path: Path) -> None:
    if path == Path("-"):
        sys.stdout.buffer.write(media.data)
    elif is_stream(path):
        path.write_bytes(media.data)
    else:
        with draft_of(path) as draft:
            draft.write_bytes(media.data)


def describe(progress: Progress) -> str:
    if not progress.done:
        return "Preparing"
    if progress.done >= progress.total:
        return "Decoding"
    if progress.unit != "steps":
        return "Rendering"
    left = timedelta(seconds=round(progress.remaining_seconds))
    return f"Step {int(progress.done) + 1} of {progress.total:g}, {left} left"


@contextmanager
def showing_progress() -> Iterator[Callable[[Progress], None]]:
    with progress_bar() as bar:
        task = bar.add_task("Preparing", total=None)
        yield lambda now: bar.update(
            task, description=describe(now), completed=now.done, total=now.total or None
        )
