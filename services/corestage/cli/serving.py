"""`corestage serve`, `stage`, `health` and `pull`."""

import asyncio
import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from corestage.cli import flags
from corestage.records.info import DEFAULT_SERVER, GRPC_PORT
from corestage_stages import InvalidRequest, not_found

if TYPE_CHECKING:
    from corestage.deployment.config import Config

_AllowKeyless = Annotated[
    bool | None, typer.Option(help="Listen beyond loopback even if no API key is set.")
]
_LogFormat = Annotated[
    str | None, typer.Option(envvar="CORESTAGE_LOG_FORMAT", help="text or json.  [default: text]")
]


def _overridden(config: "Config", addresses: dict[str, str], **server: Any) -> "Config":
    """With the flags that were given, checked as the file's own keys are."""
    from corestage.deployment.config import parse_config

    tables = config.model_dump(exclude_unset=True)
    given = {key: value for key, value in server.items() if value not in (None, "")}
    tables["server"] = tables.get("server", {}) | given
    for name, address in addresses.items():
        if name not in config.stages:
            raise not_found("stage", name, config.stages)
        tables["stages"][name]["address"] = address
    return parse_config(tables)


def serve(
    config: flags.ConfigFile = None,
    preset: flags.Preset = None,
    host: Annotated[str | None, typer.Option(help="[default: 127.0.0.1]")] = None,
    grpc_port: Annotated[
        int | None, typer.Option(min=0, max=65535, help=f"[default: {GRPC_PORT}]")
    ] = None,
    http_port: Annotated[int | None, typer.Option(min=0, max=65535, help="[default: 8000]")] = None,
    wyoming_port: Annotated[
        int | None,
        typer.Option(
            min=0,
            max=65535,
            envvar="CORESTAGE_WYOMING_PORT",
            help="For Home Assistant.  [default: off]",
        ),
    ] = None,
    remote: Annotated[
        list[str] | None,
        typer.Option(metavar="STAGE=ADDRESS", help="A stage that runs elsewhere; may be repeated."),
    ] = None,
    allow_keyless: _AllowKeyless = None,
    log_format: _LogFormat = None,
) -> None:
    """Download any missing models, start every stage, and serve until stopped."""
    from corestage.deployment.blueprint import Blueprint
    from corestage.deployment.downloads import pull_for_serving
    from corestage.monitoring import logs
    from corestage.server.placement import place
    from corestage.stack import serving
    from corestage.wire.tasks import new_event_loop
    from corestage_runtime.machine.topology import read_topology

    def chosen() -> "Config":
        return _overridden(
            flags.chosen_config(config, preset),
            flags.parse_pairs("--remote", remote),
            host=host,
            grpc_port=grpc_port,
            http_port=http_port,
            wyoming_port=wyoming_port,
            allow_keyless=allow_keyless,
            log_format=log_format,
        )

    def planned(config: "Config") -> Blueprint:
        blueprint = Blueprint.of(config, logs_requests=True)
        place(blueprint, read_topology())  # one that cannot be placed fails before any download
        return blueprint

    first = chosen()
    logs.configure((server := first.server).log_format)
    server.security.check_listener(server.host, server.allow_keyless)
    blueprint = pull_for_serving(planned(first))
    with asyncio.Runner(loop_factory=new_event_loop) as runner:
        runner.run(serving.serve(blueprint, lambda: planned(chosen())))


def stage(
    name: Annotated[str, typer.Argument(help="A stage of the config.")],
    config: flags.ConfigFile = None,
    preset: flags.Preset = None,
    listen: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="[default: the stage's address]")
    ] = None,
    shared_cores: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            envvar="CORESTAGE_SHARED_CORES",
            help="Stages that are given the same file share their cores, and take turns by it.",
        ),
    ] = None,
    allow_keyless: _AllowKeyless = None,
    log_format: _LogFormat = None,
) -> None:
    """Run one stage alone, for an orchestrator elsewhere."""
    from corestage.deployment.blueprint import Blueprint
    from corestage.server.placement import demand_of, plan_alone
    from corestage.server.process import stage_command
    from corestage_runtime.machine.topology import read_topology

    chosen = flags.chosen_config(config, preset)
    if name not in chosen.stages:
        raise not_found("stage", name, chosen.stages)
    if not (address := listen or chosen.stages[name].address):
        raise InvalidRequest(f"stage {name!r} needs an address, or --listen 127.0.0.1:50061")
    alone = chosen.model_copy(update={"stages": {name: chosen.stages[name]}, "pipelines": {}})
    alone = _overridden(alone, {name: address}, allow_keyless=allow_keyless, log_format=log_format)
    if security := alone.server.security_at(address):
        security.check_listener(address.rpartition(":")[0], alone.server.allow_keyless)
    planned = Blueprint.of(alone, logs_requests=True).stages[name]
    placement = plan_alone(read_topology(), name, demand_of(planned))
    placement = replace(placement, shared=bool(shared_cores))
    planned.pull()
    claims = None if placement.background else shared_cores or None
    command = stage_command(planned, placement, address, claims, supervised=False)
    os.execv(command[0], command)


def health(server: flags.RunningServer = DEFAULT_SERVER) -> None:
    """Exit with 0 if a server or a lone stage is ready, and else with 1."""
    from corestage.client import Client

    with Client(server) as client:
        ready = client.ready(timeout=10)
    print("ready" if ready else "not ready")
    raise typer.Exit(0 if ready else 1)


def pull(
    models: Annotated[
        list[str] | None,
        typer.Argument(
            help="Hub ids (owner/repo:Q4_K_M for GGUF) or Piper voices.  [default: the config's]"
        ),
    ] = None,
    config: flags.ConfigFile = None,
    preset: flags.Preset = None,
) -> None:
    """Download models, so that later starts need no network."""
    from corestage.deployment import turn_model
    from corestage.deployment.blueprint import Blueprint
    from corestage.deployment.config import locate_model
    from corestage.deployment.models import plugin_for
    from corestage_runtime.audio.smart_turn import REPOSITORY

    wanted: list[tuple[str, Callable[[], None]]] = [
        (m, partial(turn_model.pull if m == REPOSITORY else plugin_for(m).pull, m))
        for m in map(locate_model, models or ())
    ]
    if config or preset or not models:
        blueprint = Blueprint.of(flags.chosen_config(config, preset))
        wanted += [(stage.config.model, stage.pull) for stage in blueprint.stages.values()]
        if (optional := blueprint.server.turn_model) and turn_model.try_to_pull(optional):
            print(f"{optional} is ready")
    for _, download in wanted:
        download()
    for model in dict(wanted):
        print(f"{model} is ready")
