"""`corestage status`."""

import json
from dataclasses import asdict

from corestage.cli import flags
from corestage.cli.terminal import print_table
from corestage.inventory.sizes import format_size
from corestage.records.info import DEFAULT_SERVER
from corestage_runtime.machine.cpu_list import format_cpus


def status(
    server: flags.RunningServer = DEFAULT_SERVER,
    as_json: flags.Json = False,
) -> None:
    """Show each stage of a running server: its model, state, cores, memory and queue."""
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
            stage.model,
            stage.state,
            format_cpus(stage.cpus) + " (idle time)" * stage.background,
            format_size(stage.memory_bytes) if stage.pid else "-",
            str(stage.active),
            str(stage.queued),
            f"{stage.load:.0%}" if stage.load else "-",
        )
        for stage in stages
    )
    print_table(
        ("Stage", "Kind", "Model", "State", "CPUs", "Memory", "Active", "Queued", "Per stream"),
        rows,
    )
