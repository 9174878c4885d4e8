"""Reach a running server, or start just enough of one."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

from corestage.cli.terminal import progress_bar
from corestage.client import Client
from corestage_stages import InvalidRequest


def default_model(pipeline: str) -> str:
    from corestage.config import DEFAULT_PRESET, load_preset

    preset = load_preset(DEFAULT_PRESET)
    return preset.stages[preset.pipelines[pipeline].stages[0]].model


@contextmanager
def connect(
    server: str | None,
    pipeline: str,
    model: str,
    precision: str | None,
    settings: Mapping[str, str] | None = None,
) -> Iterator[Client]:
    """Without `server`, runs `model`, or the one that the default preset has for `pipeline`."""
    if server and (precision or settings):
        what = "--precision" if precision else next(iter(settings or ()))
        raise InvalidRequest(f"{what} cannot change a running server; set it in its config")
    with ExitStack() as cleanup:
        if not server:
            from corestage.blueprint import Blueprint
            from corestage.models import config_for
            from corestage.stack import private_stack

            model = model or default_model(pipeline)
            blueprint = Blueprint.of(config_for(model, pipeline, precision, settings))
            blueprint.pull()
            with progress_bar() as bar:
                bar.add_task(f"Loading {model}", total=None)
                server = cleanup.enter_context(private_stack(blueprint)).address
        yield cleanup.enter_context(Client(server))
