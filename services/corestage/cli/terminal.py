"""Text from standard input, tables, progress and errors. What users named stays plain text."""

import codecs
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import TypeVar

from rich import progress
from rich.console import Console
from rich.live import Live
from rich.table import Column, Table
from rich.text import Text

from corestage.media.whole_file import writing_to
from corestage_stages import InvalidRequest, Segment

T = TypeVar("T")


def complain(error: Exception, subject: str = "") -> None:
    cause = str(error)
    if isinstance(error, OSError) and error.strerror:
        subject, cause = str(error.filename or subject), error.strerror
    print("error:", *[f"{subject}:"] * bool(subject), " ".join(cause.split()), file=sys.stderr)


def flush_output() -> None:
    """Python would do this as it exits, and report a full disk with a trace."""
    try:
        with writing_to("standard output"):
            sys.stdout.flush()
    except OSError as error:
        with open(os.devnull, "wb") as nowhere:  # for what is still in the buffer
            os.dup2(nowhere.fileno(), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            raise


def progress_bar() -> progress.Progress:
    """Shows only on a terminal, and leaves no trace."""
    return progress.Progress(
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        console=Console(stderr=True, soft_wrap=True),
        transient=True,
        refresh_per_second=5,
        redirect_stdout=sys.stdout.isatty(),
        disable=not sys.stderr.isatty(),
    )


@contextmanager
def live_caption(segments: Iterable[Segment]) -> Iterator[Iterator[Segment]]:
    """Passes segments on, and on a terminal shows the partial one, dim where it may change."""
    idle = Text("Listening; Ctrl-C ends.", "dim")
    caption = Live(
        idle,
        console=Console(stderr=True),
        transient=True,
        auto_refresh=False,
        redirect_stdout=sys.stdout.isatty(),
    )

    def shown() -> Iterator[Segment]:
        for segment in segments:
            guess = Text.assemble(segment.stable, (segment.text[len(segment.stable) :], "dim"))
            caption.update(guess if segment.partial else idle, refresh=True)
            yield segment

    with caption if sys.stderr.isatty() else nullcontext():
        caption.refresh()
        yield shown()


def print_table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(*(Column(head, overflow="fold") for head in heads), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    width = None if sys.stdout.isatty() else 10_000  # a pipe gets each row on one line
    Console(markup=False, emoji=False, highlight=False, width=width).print(table)


def tracked(items: Sequence[T], description: str) -> Iterator[T]:
    with progress_bar() as bar:
        yield from bar.track(items, description=description)


def standard_input() -> Iterator[str]:
    # Unbuffered, so that each piece is spoken as it comes and no lock is held at exit.
    reads = iter(lambda: os.read(sys.stdin.fileno(), 1 << 16), b"")
    try:
        yield from codecs.iterdecode(reads, "utf-8-sig")
    except UnicodeError as error:
        raise InvalidRequest(f"standard input is not UTF-8 text: {error}") from None
