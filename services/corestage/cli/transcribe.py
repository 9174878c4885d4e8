"""`corestage transcribe`."""

import json
import os
import sys
from collections.abc import Iterable
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from corestage.cli import flags
from corestage.cli.terminal import complain, progress_bar
from corestage_stages import InvalidRequest, Overloaded, Progress, Segment

if TYPE_CHECKING:
    from corestage.client import Client
    from corestage.client.calls import Choices


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


def transcribe(
    files: Annotated[list[str], typer.Argument(help="Audio or video files; - is standard input.")],
    output_format: Annotated[
        Format, typer.Option("--format", help="json gives one line for each file.")
    ] = Format.TEXT,
    server: flags.Server = None,
    model: flags.Model = "",
    language: flags.Language = "",
    seed: flags.Seed = None,
    precision: flags.Precision = None,
    option: flags.Options = None,
) -> None:
    """Turn speech into text. One bad file does not stop the others."""
    from corestage.cli.connection import connect

    choices: Choices = {
        "model": model if server else "",
        "language": language,
        "seed": seed,
        "options": flags.parse_options(option),
    }
    if not any(name == "-" or os.path.exists(name) for name in files):
        os.stat(files[0])  # says why, before a model is loaded for nothing
    failed = False
    with connect(server, "transcribe", model, precision) as client:
        for name in files:
            try:
                _transcribe(client, name, choices, output_format, headed=len(files) > 1)
            except BrokenPipeError:
                raise
            except (InvalidRequest, Overloaded, OSError) as error:
                complain(error, name)
                failed = True
    raise typer.Exit(failed)


def _transcribe(
    client: "Client", name: str, choices: "Choices", output_format: Format, headed: bool
) -> None:
    with progress_bar() as bar:
        task = bar.add_task(name, total=None)

        def show(progress: Progress) -> None:
            bar.update(task, completed=progress.done, total=progress.total or None)

        # Standard input is read unbuffered, so that no lock on it is held at exit.
        with open(
            sys.stdin.fileno() if name == "-" else name, "rb", 0, closefd=name != "-"
        ) as file:
            segments = client.transcribe(file, **(choices | {"on_progress": show}))
            if output_format is Format.JSON:
                print(json.dumps(_record(name, segments), ensure_ascii=False), flush=True)
                return
            for segment in segments:
                if not segment.partial:
                    print(f"{name}: {segment.text}" if headed else segment.text, flush=True)


def _record(name: str, segments: Iterable[Segment]) -> dict[str, object]:
    final = [segment for segment in segments if not segment.partial]
    return {
        "file": name,
        "text": " ".join(segment.text for segment in final),
        "language": final[0].language if final else "",
        "segments": [
            {"start": round(s.start, 3), "end": round(s.end, 3), "text": s.text} for s in final
        ],
    }
