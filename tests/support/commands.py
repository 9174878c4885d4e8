"""Run a `corestage` command inside this process, which saves starting Python each time."""

import os
import subprocess
import sys
import tempfile
import warnings
from contextlib import ExitStack, chdir, contextmanager
from unittest.mock import patch

from corestage import cli
from corestage.bench import commands

cli.app.add_typer(commands.app, name="bench")


def run_in_process(arguments, env, cwd=".", input=None, text=True):
    """Like `subprocess.run` with `capture_output`. What its stages print is captured too."""
    with ExitStack() as context:
        files = [context.enter_context(tempfile.TemporaryFile()) for _ in range(3)]
        files[0].write((input.encode() if text else input) if input else b"")
        files[0].seek(0)
        with ExitStack() as running:
            for descriptor, name in enumerate(("stdin", "stdout", "stderr")):
                running.enter_context(_redirected(descriptor, name, files[descriptor]))
            running.enter_context(chdir(cwd))
            running.enter_context(patch.dict(os.environ, env))
            running.enter_context(warnings.catch_warnings())
            cli.show_warnings()
            try:
                cli.execute(arguments)
            except SystemExit as ending:
                code = ending.code
        outputs = [os.pread(file.fileno(), file.seek(0, 2), 0) for file in files[1:]]
    return subprocess.CompletedProcess(
        arguments, code, *(o.decode() if text else o for o in outputs)
    )


@contextmanager
def _redirected(descriptor, name, file):
    saved = os.dup(descriptor)
    os.dup2(file.fileno(), descriptor)
    try:
        with (
            open(descriptor, "w" if descriptor else "r", 1, "utf-8", closefd=False) as stream,
            patch.object(sys, name, stream),
        ):
            yield
    finally:
        os.dup2(saved, descriptor)
        os.close(saved)
