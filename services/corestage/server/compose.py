"""A plan as an override for compose.yaml, whose services are named PROFILE and PROFILE-STAGE."""

from collections.abc import Mapping

import yaml

from corestage.server.placement import Placement
from corestage_runtime.machine.cpu_list import format_cpus


def override(profile: str, placements: Mapping[str, Placement]) -> str:
    services = {}
    for name, place in placements.items():
        cpus = format_cpus(place.cpus)
        turns = f"/run/corestage/cores-{cpus}" if place.shared else ""
        services[f"{profile}-{name}"] = {
            "cpuset": cpus,
            "environment": {"CORESTAGE_SHARED_CORES": turns},
        }
    every = {cpu for place in placements.values() for cpu in place.cpus}
    return yaml.safe_dump({"services": {profile: {"cpuset": format_cpus(every)}} | services})
