"""A stage's process."""

import json
from dataclasses import asdict

from corestage.deployment.blueprint import StagePlan
from corestage.host.launch import Launch
from corestage.server.placement import Placement
from corestage_runtime.machine.child import Pinning, module_command


def stage_command(
    plan: StagePlan, placement: Placement, address: str, claims: str | None, supervised: bool
) -> list[str]:
    """`claims` and `supervised` are as in `Launch`."""
    config, security = plan.config, plan.server.security_at(address)
    launch = Launch(
        name=plan.name,
        plugin=plan.plugin.name,
        kind=plan.type.kind,
        model=config.model,
        precision=plan.info.precision,
        options=config.options,
        settings=config.settings,
        step_timeout=config.step_timeout,
        address=address,
        threads=placement.threads,
        shares_cores=placement.shared,
        background=placement.background,
        supervised=supervised,
        claims=claims,
        security=asdict(security) if security else None,
        drain_seconds=plan.server.drain_seconds,
        log_format=plan.server.log_format if plan.logs_requests else "",
    )
    return module_command(
        "corestage.host",
        json.dumps(asdict(launch)),
        pinning=Pinning(placement.cpus, placement.threads, placement.memory_node),
        python=config.python,
        in_place=not supervised,
    )
