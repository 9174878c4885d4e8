"""The part of the machine that this process may use."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from corestage_runtime.machine.child import Pinning
from corestage_runtime.machine.cpu_list import parse_cpus
from corestage_stages import InvalidRequest


@dataclass(frozen=True, order=True)
class Core:
    """A physical core."""

    node: int
    cpus: tuple[int, ...]
    """Those of its SMT siblings that we may use."""


@dataclass(frozen=True)
class Topology:
    """The cores that this process may use."""

    cores: tuple[Core, ...]
    quota: float | None = None
    """CPU seconds per second that the cgroup allows."""
    nodes: int = 1
    """NUMA nodes in the machine, usable or not."""

    @property
    def cpus(self) -> tuple[int, ...]:
        return tuple(sorted(cpu for core in self.cores for cpu in core.cpus))


def read_topology(root: Path = Path("/"), allowed: Collection[int] | None = None) -> Topology:
    """Read /sys and /proc under `root`. Sandboxes that hide them get one core per CPU."""
    system = root / "sys/devices/system"
    node_of = {
        cpu: int(path.parent.name.removeprefix("node"))
        for path in system.glob("node/node[0-9]*/cpulist")
        if (listed := read_text(path))
        for cpu in parse_cpus(listed)
    }
    by_core = defaultdict(list)
    for cpu in sorted(allowed or os.sched_getaffinity(0)):
        siblings = read_text(system / f"cpu/cpu{cpu}/topology/thread_siblings_list") or str(cpu)
        by_core[node_of.get(cpu, 0), siblings].append(cpu)
    cores = sorted(Core(node, tuple(cpus)) for (node, _), cpus in by_core.items())
    nodes = len(set(node_of.values())) or 1
    return Topology(tuple(cores), min(_quotas(root), default=None), nodes)


def cgroups(root: Path, controller: str) -> Iterator[tuple[Path, bool]]:
    """The folders of our cgroup and its ancestors, each with whether it is of version 1.

    A container may see its own cgroup mounted as the root, which the walk upwards reaches too.
    """
    for line in read_text(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            mount = root / "sys/fs/cgroup" / (controller if controllers else "")
            own = Path(group.lstrip("/"))
            yield from ((mount / part, bool(controllers)) for part in (own, *own.parents))


def _quotas(root: Path) -> Iterator[float]:
    for folder, legacy in cgroups(root, "cpu"):
        files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if legacy else ("cpu.max",)
        match " ".join(read_text(folder / name) for name in files).split():
            case [quota, period] if quota.isdigit():
                yield int(quota) / int(period)


def read_text(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""


def rank_pinnings(size: int, most_cores: int | None = None) -> list[Pinning]:
    """Equal shares of our cores, for `size` processes, with a thread for each core.

    A share keeps to one NUMA node if it can. Its `cpus` start with one of each core.
    """
    topology = read_topology()
    cores = topology.cores[:most_cores]  # sorted by node
    if not (each := len(cores) // size):
        raise InvalidRequest(f"tp_size is {size}, but the stage has {len(cores)} core(s)")
    pinnings = []
    for rank in range(size):
        share = cores[len(cores) * rank // size :][:each]
        siblings = [cpu for core in share for cpu in core.cpus[1:]]
        one_node = topology.nodes > 1 and share[0].node == share[-1].node
        node = share[0].node if one_node else None
        pinnings.append(Pinning([core.cpus[0] for core in share] + siblings, each, node))
    return pinnings


def machine_id() -> str:
    """The same in every container on one kernel."""
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
