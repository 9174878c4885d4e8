"""`corestage plan`."""

import json
from dataclasses import asdict
from typing import Annotated

import typer

from corestage.cli import flags
from corestage.cli.terminal import print_table
from corestage_runtime.machine.cpu_list import format_cpus


def plan(
    config: flags.ConfigFile = None,
    preset: flags.Preset = None,
    as_json: flags.Json = False,
    compose: Annotated[
        bool, typer.Option("--compose", help="Print an override file for compose.yaml.")
    ] = False,
) -> None:
    """Show which cores each stage would get on this machine."""
    from corestage.deployment.blueprint import Blueprint
    from corestage.deployment.config import DEFAULT_PRESET
    from corestage.server import placement
    from corestage.server.compose import override
    from corestage_runtime.machine.topology import read_topology

    blueprint, topology = Blueprint.of(flags.chosen_config(config, preset)), read_topology()
    if compose:
        demands = {name: placement.demand_of(stage) for name, stage in blueprint.stages.items()}
        profile = config.stem if config else preset or DEFAULT_PRESET
        print(override(profile, placement.plan(topology, demands)), end="")
        return
    placements = placement.place(blueprint, topology)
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
