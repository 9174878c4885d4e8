"""Progress and errors, on standard error. Whatever users named is shown as plain text."""

import sys

from rich import progress
from rich.console import Console


def complain(error: Exception, subject: str = "") -> None:
    cause = str(error)
    if isinstance(error, OSError) and error.strerror:
        subject, cause = str(error.filename or subject), error.strerror
    print("error:", *[f"{subject}:"] * bool(subject), " ".join(cause.split()), file=sys.stderr)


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
