"""`corestage jobs`."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from corestage.cli import flags, media_out
from corestage.cli.terminal import print_table
from corestage.records.info import DEFAULT_SERVER
from corestage_stages import CorestageError, InvalidRequest

if TYPE_CHECKING:
    from corestage.client import Client

app = typer.Typer(
    no_args_is_help=True, help="Follow what `generate --detach` started.", rich_markup_mode=None
)


@app.command("list")
def list_jobs(server: flags.RunningServer = DEFAULT_SERVER) -> None:
    """Every job that has not expired, oldest first."""
    with _connect(server) as client:
        rows = [
            (
                job.id,
                f"{datetime.fromtimestamp(job.created_seconds):%Y-%m-%d %H:%M}",
                media_out.describe(job.progress) if job.progress else job.state,
                "".join(c if c.isprintable() else " " for c in job.prompt[:60]),
            )
            for job in client.jobs.list()
        ]
    print_table(("Id", "Started", "State", "Prompt"), rows)


@app.command()
def watch(id: str, server: flags.RunningServer = DEFAULT_SERVER) -> None:
    """Show a job's progress until it ends. Ctrl-C leaves it running."""
    with _connect(server) as client, media_out.showing_progress() as show:
        for job in client.jobs.watch(id):
            if job.progress:
                show(job.progress)
    if job.state != "done":
        raise CorestageError(f"job {id} {'failed: ' + job.error if job.error else 'was cancelled'}")
    print("done")


@app.command()
def fetch(
    id: str,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="[default: ID.SUFFIX]")
    ] = None,
    server: flags.RunningServer = DEFAULT_SERVER,
) -> None:
    """Save a finished job's result."""
    with _connect(server) as client:
        made = client.jobs.fetch(id)
    suffix = media_out.suffix_of(made.mime_type)
    form = output and media_out.format_for(output)
    if form and not made.mime_type.endswith(f"/{form}"):
        raise InvalidRequest(f"the result is a {suffix} file, not {form}")
    output = output or Path(id + suffix)
    media_out.check_writable(output)
    media_out.save(made, output)
    if output != Path("-"):
        print(output)


@app.command()
def cancel(id: str, server: flags.RunningServer = DEFAULT_SERVER) -> None:
    """Stop a job."""
    with _connect(server) as client:
        print(client.jobs.cancel(id).state)


def _connect(server: str) -> "Client":
    from corestage.client import Client

    return Client(server)
