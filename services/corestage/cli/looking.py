"""`corestage status`, `plan` and `plugins`."""

import json
from dataclasses import asdict
from typing import Annotated

import typer

from corestage.cli import flags
from corestage.cli.terminal import print_table
from corestage.info import DEFAULT_SERVER
from corestage_runtime.machine.cpu_list import format_cpus

_Json = Annotated[bool, typer.Option("--json", help="Print JSON, not a table.")]


def status(
    server: flags.RunningServer = DEFAULT_SERVER,
    as_json: _Json = False,
) -> None:
    """Show each stage of a running server: its state, cores, memory and queue."""
    from corestage.client import Client

    with Client(server) as client:
        stages = client.status(timeout=10)
    if as_json:
        print(json.dumps({"stages": list(map(asdict, stages))}, indent=2))
        return
    rows = (
        (
            stage.name,
            stage.kind,
            stage.state,
            format_cpus(stage.cpus) + " (idle time)" * stage.background,
            f"{stage.memory_bytes / 1e6:.0f} MB" if stage.pid else "-",
            str(stage.active),
            str(stage.queued),
            f"{stage.load:.0%}" if stage.load else "-",
        )
        for stage in stages
    )
    print_table(
        ("Stage", "Kind", "State", "CPUs", "Memory", "Active", "Queued", "Per stream"), rows
    )


def plan(
    config: flags.ConfigFile = None,
    preset: flags.Preset = None,
    as_json: _Json = False,
    compose: Annotated[
        bool, typer.Option("--compose", help="Print an override file for compose.yaml.")
    ] = False,
) -> None:
    """Show which cores each stage would get on this machine."""
    from corestage.blueprint import Blueprint
    from corestage.config import DEFAULT_PRESET
    from corestage.placement import planner
    from corestage.placement.compose import override
    from corestage_runtime.machine.topology import read_topology

    blueprint, topology = Blueprint.of(flags.chosen_config(config, preset)), read_topology()
    if compose:
        demands = {name: stage.demand for name, stage in blueprint.stages.items()}
        profile = config.stem if config else preset or DEFAULT_PRESET
        print(override(profile, planner.plan(topology, demands)), end="")
        return
    placements = blueprint.place(topology)
    cpus = list(topology.cpus)
    if as_json:
        machine = {"cpus": cpus, "cores": len(topology.cores), "nodes": topology.nodes}
        stages = [
            {"name": name, "kind": stage.type.kind, "model": stage.config.model}
            | (
                asdict(placements[name])
                if name in placements
                else {"address": stage.config.address}
            )
            for name, stage in blueprint.stages.items()
        ]
        print(
            json.dumps({"machine": machine | {"quota": topology.quota}, "stages": stages}, indent=2)
        )
        return

    def row(name: str) -> list[str]:
        stage = blueprint.stages[name]
        known = [name, stage.type.kind, stage.config.model]
        if not (place := placements.get(name)):
            return [*known, f"at {stage.config.address}"]
        node = "any" if place.memory_node is None else str(place.memory_node)
        use = "idle time" if place.background else "shared" if place.shared else "own"
        return [*known, format_cpus(place.cpus), str(place.threads), node, use]

    quota = f"; quota: {topology.quota:g} CPUs" if topology.quota else ""
    print(
        f"CPUs: {format_cpus(cpus)}; physical cores: {len(topology.cores)}; "
        f"NUMA nodes: {topology.nodes}{quota}\n"
    )
    heads = ("Stage", "Kind", "Model", "CPUs", "Threads", "Node", "Cores")
    print_table(heads, map(row, blueprint.stages))


def plugins() -> None:
    """List the installed plugins, their stages and options, and any that failed to load."""
    from corestage_stages.discovery import all_plugins

    found = all_plugins()
    stages = [(plugin, stage) for plugin in found for stage in plugin.stages]
    print_table(
        ("Plugin", "From", "Kind", "Precisions"),
        ((p.name, p.distribution, s.kind, ", ".join(s.precisions)) for p, s in stages),
    )
    print()
    print_table(
        ("Plugin", "Option", "Meaning"),
        ((p.name, *option) for p, s in stages for option in s.options.items()),
    )
    print()
    settings = {(p.name, *setting): None for p, s in stages for setting in s.settings.items()}
    print_table(("Plugin", "Setting", "Meaning"), settings)
    for plugin in found:
        if plugin.error:
            print(f"\n{plugin.name} ({plugin.distribution}) failed to load: {plugin.error}")
