"""`corestage load`, `unload` and `reload`."""

from typing import Annotated

import typer

from corestage.cli import flags
from corestage.cli.terminal import progress_bar
from corestage.records.info import DEFAULT_SERVER


def load(
    model: Annotated[str, typer.Argument(help="A downloaded hub id or Piper voice, or a path.")],
    server: flags.RunningServer = DEFAULT_SERVER,
    precision: flags.Precision = None,
) -> None:
    """Add a model to a running server, and wait until it serves."""
    from corestage.client import Client
    from corestage.deployment.config import locate_model

    with Client(server) as client, progress_bar() as bar:
        bar.add_task(f"Loading {model}", total=None)
        changes = client.load(locate_model(model), precision=precision or "")
    print(f"{model} is loaded: {changes}")


def unload(
    model: Annotated[str, typer.Argument(help="A model, or one of its stages.")],
    server: flags.RunningServer = DEFAULT_SERVER,
) -> None:
    """Take a model out of a running server. Its open requests finish first."""
    from corestage.client import Client
    from corestage.deployment.config import locate_model

    with Client(server) as client:
        stages = {stage.name for stage in client.status(timeout=10)}
        changes = client.unload(model if model in stages else locate_model(model))
    print(f"{model} is unloaded: {changes}")


def reload(server: flags.RunningServer = DEFAULT_SERVER) -> None:
    """Have a running server apply its config file as it is now. SIGHUP does the same."""
    from corestage.client import Client

    with Client(server) as client, progress_bar() as bar:
        bar.add_task("Reloading", total=None)
        changes = client.reload()
    print(f"the config is reloaded: {changes}")
