"""The `corestage` command. Each subcommand imports what it needs, so that help is quick."""

import io
import logging
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from importlib.metadata import version
from typing import Annotated

import typer

from corestage.cli import (
    config,
    doctor,
    generate,
    jobs,
    loading,
    models,
    plan,
    plugins,
    run,
    serving,
    speak,
    status,
    talk,
    transcribe,
    voices,
)
from corestage.cli.terminal import complain, flush_output
from corestage_stages import CorestageError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    serving.serve,
    speak.speak,
    transcribe.transcribe,
    generate.generate,
    talk.talk,
    run.run,
    status.status,
    serving.health,
    loading.load,
    loading.unload,
    loading.reload,
    plan.plan,
    plugins.plugins,
    serving.pull,
    models.models,
    models.rm,
    config.config,
    doctor.doctor,
    serving.stage,
):
    app.command()(command)
app.add_typer(jobs.app, name="jobs")
app.add_typer(voices.app, name="voices")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"corestage {version('corestage')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """An inference server for machines with no GPU."""


def main() -> None:
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # we report its failures ourselves, in one line
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")  # we fork only to start programs
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "0" if sys.stderr.isatty() else "1")
    if isinstance(sys.stdout, io.TextIOWrapper):  # a service's locale may be plain ASCII
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("corestage").setLevel(logging.INFO)
    show_warnings()
    for ending in (signal.SIGTERM, signal.SIGHUP):  # unwind, so that temporary files are removed
        if signal.getsignal(ending) is not signal.SIG_IGN:  # as under nohup
            signal.signal(ending, lambda number, _: sys.exit(128 + number))

    execute(sys.argv[1:])


def show_warnings() -> None:
    def show(message: Warning | str, *_: object, **__: object) -> None:
        print(f"warning: {message}", file=sys.stderr)

    warnings.showwarning = show
    warnings.simplefilter("always", UserWarning)  # two files can deserve the same warning


def execute(arguments: Sequence[str]) -> None:
    """Ends by raising `SystemExit` with the command's exit code."""
    try:
        try:
            app(list(arguments), prog_name="corestage")
        finally:
            flush_output()
    except (CorestageError, OSError) as error:
        complain(error)
        sys.exit(1)
