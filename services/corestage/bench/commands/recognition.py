"""`corestage bench asr`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from corestage.bench.commands.figures import RESULTS, OutputDir, number
from corestage.cli import flags
from corestage.cli.file_names import fresh_path, slug
from corestage.cli.terminal import complain, print_table, tracked
from corestage_stages import InvalidRequest

if TYPE_CHECKING:
    from corestage.client.calls import Choices


def asr(
    manifest: Annotated[
        Path, typer.Argument(help="JSON Lines, each with audio, text and perhaps language.")
    ],
    model: flags.Model = "",
    output_dir: OutputDir = RESULTS,
    precision: flags.Precision = None,
    language: flags.Language = "",
    task: flags.Task = None,
    prompt: flags.Prompt = None,
    beam_size: flags.BeamSize = None,
    option: flags.Options = None,
) -> None:
    """Word errors and speed of a recogniser, on your own recordings."""
    from corestage.bench import recognition, results
    from corestage.bench.deployment import deploy
    from corestage.cli.connection import default_model
    from corestage.deployment.models import config_for

    recordings, model = recognition.read_manifest(manifest), model or default_model("transcribe")
    options = flags.parse_options(option, task=task, prompt=prompt, beam_size=beam_size)
    choices: Choices = {"language": language, "options": options}
    config = config_for(model, "transcribe", precision)
    output_dir.mkdir(parents=True, exist_ok=True)
    with deploy(config) as running:
        list(running.client.transcribe([], **choices))  # a wrong option fails here, and only once
        rows = recognition.time_recordings(
            running.client, tracked(recordings, "Listening"), choices
        )
    summary = recognition.summarise(rows)
    path = fresh_path(output_dir / "asr" / slug(Path(model).name), suffix=".json")
    meta = {"model": model, "config": config.model_dump(), "request": choices}
    results.write_result(path, meta, recordings=rows, summary=summary)
    print_table(("Figure", "Value"), ((name, number(value)) for name, value in summary.items()))
    print(f"\n{path}")
    failures = [row for row in rows if "error" in row]
    for row in failures:
        complain(InvalidRequest(row["error"]), row["audio"])
    raise typer.Exit(bool(failures))
