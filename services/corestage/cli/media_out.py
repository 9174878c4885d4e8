"""Where pictures and video go, and what shows while they are made."""

import secrets
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path

from corestage.cli.terminal import progress_bar
from corestage.media.whole_file import check_room, is_stream, write_whole, writing_to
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
        check_room(path)


def save(media: Media, path: Path) -> None:
    if path == Path("-"):
        with writing_to("standard output"):
            sys.stdout.buffer.write(media.data)
            sys.stdout.buffer.flush()
    else:
        write_whole(path, media.data)


def save_render(media: Media, path: Path) -> None:
    """It may have taken hours. So if it does not fit, it is kept among the temporary files."""
    try:
        save(media, path)
    except BrokenPipeError:
        raise
    except (OSError, InvalidRequest):
        with suppress(OSError, InvalidRequest):
            name = f"corestage-{secrets.token_hex(4)}{suffix_of(media.mime_type)}"
            write_whole(spare := Path(tempfile.gettempdir(), name), media.data)
            print(f"The result is kept in {spare}.", file=sys.stderr)
        raise


def preview_saver(path: Path) -> Callable[[Media], None]:
    """A preview that cannot be saved does not stop the render."""
    warned = False

    def save_preview(preview: Media) -> None:
        nonlocal warned
        try:
            save(preview, path)
        except BrokenPipeError:
            raise
        except (OSError, InvalidRequest) as error:
            if not warned:
                cause = error.strerror if isinstance(error, OSError) else error
                warnings.warn(f"a preview was not saved in {path}: {cause}", stacklevel=1)
            warned = True

    return save_preview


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
