"""Reach a running server, or start just enough of one."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from corestage.cli.terminal import progress_bar
from corestage.client import Client
from corestage_stages import InvalidRequest


@contextmanager
def connect(
    server: str | None, pipeline: str, model: str, precision: str | None
) -> Iterator[Client]:
    """Without `server`, runs `model`, or the one that the default preset has for `pipeline`."""
    if server and precision:
        raise InvalidRequest("--precision cannot change a running server; set it in its config")
    with ExitStack() as cleanup:
        if not server:
            from corestage.blueprint import Blueprint
            from corestage.config import DEFAULT_PRESET, load_preset
            from corestage.stack import private_stack

            preset = load_preset(DEFAULT_PRESET)
            model = model or preset.stages[preset.pipelines[pipeline].stages[0]].model
            blueprint = Blueprint.for_model(model, pipeline, precision)
            blueprint.pull()
            with progress_bar() as bar:
                bar.add_task(f"Loading {model}", total=None)
                server = cleanup.enter_context(private_stack(blueprint))
        yield cleanup.enter_context(Client(server))
