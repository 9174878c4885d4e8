"""`corestage serve`, `stage` and `pull`."""

import asyncio
import os
from typing import Annotated

import typer

from corestage.cli import flags
from corestage_stages import InvalidRequest, not_found


def serve(
    config: flags.ConfigFile = None,
    preset: flags.Preset = None,
    host: Annotated[str | None, typer.Option(help="[default: 127.0.0.1]")] = None,
    grpc_port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="[default: 50051]")
    ] = None,
    http_port: Annotated[int | None, typer.Option(min=0, max=65535, help="[default: 8000]")] = None,
) -> None:
    """Download any missing models, start every stage, and serve until stopped."""
    from corestage import serving
    from corestage.blueprint import Blueprint
    from corestage_runtime.machine.topology import read_topology

    chosen = flags.chosen_config(config, preset)
    given = {"host": host or None, "grpc_port": grpc_port, "http_port": http_port}
    server = chosen.server.model_copy(update={k: v for k, v in given.items() if v is not None})
    blueprint = Blueprint.of(chosen)
    blueprint.place(read_topology())  # a config that cannot be placed fails before any download
    blueprint.pull()
    asyncio.run(serving.serve(blueprint, server))


def stage(
    name: Annotated[str, typer.Argument(help="A stage of the config that has an address.")],
    config: flags.ConfigFile = None,
    preset: flags.Preset = None,
) -> None:
    """Run one stage alone, listening on its address."""
    from corestage.blueprint import Blueprint
    from corestage.placement.planner import plan
    from corestage_runtime.machine.topology import read_topology

    chosen = flags.chosen_config(config, preset)
    if name not in chosen.stages:
        raise not_found("stage", name, chosen.stages)
    if not (address := chosen.stages[name].address):
        raise InvalidRequest(f'stage {name!r} needs an address to listen on, as "127.0.0.1:50061"')
    alone = chosen.model_copy(update={"stages": {name: chosen.stages[name]}, "pipelines": {}})
    planned = Blueprint.of(alone).stages[name]
    placement = plan(read_topology(), {name: planned.demand})[name]
    planned.plugin.pull(planned.config.model)
    command = planned.launch(placement, address, parent=None).command()
    os.execv(command[0], command)


def pull(
    models: Annotated[
        list[str] | None, typer.Argument(help="Hub ids or Piper voices.  [default: the config's]")
    ] = None,
    config: flags.ConfigFile = None,
    preset: flags.Preset = None,
) -> None:
    """Download models, so that later starts need no network."""
    from corestage.blueprint import Blueprint
    from corestage.config import locate_model
    from corestage.models import plugin_for

    wanted = {model: plugin_for(model) for model in map(locate_model, models or ())}
    if config or preset or not models:
        stages = Blueprint.of(flags.chosen_config(config, preset)).stages.values()
        wanted |= {stage.config.model: stage.plugin for stage in stages}
    for model, plugin in wanted.items():
        plugin.pull(model)
        print(f"{model} is ready")
