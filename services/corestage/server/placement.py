"""A pure function from a topology and the stages' demands to a placement for each."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from corestage.deployment.blueprint import Blueprint, StagePlan
from corestage_runtime.machine.cpu_list import format_cpus
from corestage_runtime.machine.topology import Core, Topology
from corestage_stages import InvalidRequest

# Below this many cores each, stages share: a lone request then gets them all.
_CORES_TO_STAND_ALONE = 2


@dataclass(frozen=True)
class Demand:
    weight: float = 1.0
    cpus: tuple[int, ...] = ()
    """Set by the user; empty leaves it to the planner."""
    threads: int = 0
    background: bool = False


@dataclass(frozen=True)
class Placement:
    cpus: tuple[int, ...]
    threads: int
    memory_node: int | None
    """The NUMA node to bind memory to, where there is a choice and the cores are all on one."""
    shared: bool
    """Another stage of its priority may run on the same physical cores."""
    background: bool


def demand_of(stage: StagePlan) -> Demand:
    config = stage.config
    background = stage.type.kind == "diffusion" if config.background is None else config.background
    weight = 0 if stage.on_demand else stage.type.weight  # so that its coming moves no other
    return Demand(weight, config.cpus, config.threads or 0, background)


def place(blueprint: Blueprint, topology: Topology) -> dict[str, Placement]:
    """Of the stages that run on this machine."""
    placements = plan(topology, {stage.name: demand_of(stage) for stage in blueprint.local_stages})
    if blueprint.server.load_on_demand:  # a model may come to any core at any time
        return {name: replace(placement, shared=True) for name, placement in placements.items()}
    return placements


def plan(topology: Topology, demands: Mapping[str, Demand]) -> dict[str, Placement]:
    given = {name: _given(topology, name, d.cpus) for name, d in demands.items() if d.cpus}
    reserved = {core for name in given if not demands[name].background for core in given[name]}
    free = [core for core in topology.cores if core not in reserved] or list(topology.cores)
    claims = {name: d.weight for name, d in demands.items() if not d.cpus and not d.background}
    weights = {name: weight for name, weight in claims.items() if weight}

    budget = max(1, int(topology.quota or len(topology.cores)))
    spare = max(1, budget - len(reserved))
    divide = spare >= _CORES_TO_STAND_ALONE * len(weights)
    cores = {name: list(topology.cores) for name in demands} | given | _allot(free, weights, divide)
    foreground = [name for name, demand in demands.items() if not demand.background]

    # Under a quota, stages keep their wide sets of CPUs and run fewer threads on them. Narrow
    # sets would put every container of a host on the same few cores.
    allowed = dict.fromkeys(demands, budget)
    if divide and spare < len({core for name in weights for core in cores[name]}):
        allowed |= _apportion(spare, weights)

    def placement(name: str, demand: Demand) -> Placement:
        nodes = {core.node for core in cores[name]}
        rivals = (n for n in demands if n != name and (demand.background or n in foreground))
        return Placement(
            cpus=demand.cpus or tuple(sorted(cpu for core in cores[name] for cpu in core.cpus)),
            threads=demand.threads or min(len(cores[name]), allowed[name]),
            memory_node=nodes.pop() if len(nodes) == 1 < topology.nodes else None,
            shared=any(set(cores[name]) & set(cores[rival]) for rival in rivals),
            background=demand.background,
        )

    return {name: placement(name, demand) for name, demand in demands.items()}


def plan_alone(topology: Topology, name: str, demand: Demand) -> Placement:
    """Under a quota it keeps every CPU, or all the containers of a host would pick one node."""
    if topology.quota and not demand.cpus:
        demand = replace(demand, cpus=topology.cpus)
    return plan(topology, {name: demand})[name]


def _given(topology: Topology, name: str, cpus: tuple[int, ...]) -> list[Core]:
    usable = set(topology.cpus)
    if missing := set(cpus) - usable:
        raise InvalidRequest(
            f"stage {name!r} asks for CPU {format_cpus(missing)}, "
            f"but this process may use only {format_cpus(usable)}"
        )
    return [core for core in topology.cores if set(core.cpus) & set(cpus)]


def _allot(
    free: Sequence[Core], weights: Mapping[str, float], divide: bool
) -> dict[str, list[Core]]:
    """Put each stage on one node, heaviest first, then divide each node that has enough cores."""
    nodes: dict[int, list[Core]] = defaultdict(list)
    for core in free:
        nodes[core.node].append(core)
    tenants: dict[int, dict[str, float]] = {node: {} for node in nodes}

    def appeal(node: int, weight: float) -> tuple[bool, float]:
        room = len(nodes[node]) >= _CORES_TO_STAND_ALONE * (len(tenants[node]) + 1)
        return room, len(nodes[node]) / (sum(tenants[node].values()) + weight)

    for name, weight in sorted(weights.items(), key=lambda pair: -pair[1]):
        tenants[max(nodes, key=lambda node: appeal(node, weight))][name] = weight

    allotted = {}
    for node, cores in nodes.items():
        if divide and len(cores) >= _CORES_TO_STAND_ALONE * len(tenants[node]) > 0:
            for name, count in _apportion(len(cores), tenants[node]).items():
                allotted[name], cores = cores[:count], cores[count:]
        else:
            allotted |= dict.fromkeys(tenants[node], cores)
    return allotted


def _apportion(total: int, weights: Mapping[str, float]) -> dict[str, int]:
    """Give each stage the minimum, then each further core to the one with fewest for its weight."""
    counts = dict.fromkeys(weights, _CORES_TO_STAND_ALONE)
    for _ in range(total - sum(counts.values())):
        counts[min(counts, key=lambda name: counts[name] / weights[name])] += 1
    return counts
