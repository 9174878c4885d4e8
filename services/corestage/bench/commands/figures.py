"""Where the bench commands put their figures, and how they print them."""

from pathlib import Path
from typing import Annotated

import typer

OutputDir = Annotated[Path, typer.Option(help="Where result files go.")]
Rounds = Annotated[int, typer.Option(min=1, help="How often each is measured.")]
RESULTS = Path("bench-results")


def number(value: float | None) -> str:
    return (
        "-" if value is None else f"{value:.{0 if value >= 100 or isinstance(value, int) else 2}f}"
    )
