"""The part of the machine that this process may use."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from corestage.placement.cpu_list import parse_cpus


@dataclass(frozen=True, order=True)
class Core:
    """A physical core."""

    node: int
    cpus: tuple[int, ...]
    """Those of its SMT siblings that we may use."""


@dataclass(frozen=True)
class Topology:
    cores: tuple[Core, ...]
    quota: float | None = None
    """CPU seconds per second that the cgroup allows."""
    nodes: int = 1
    """NUMA nodes in the machine, usable or not."""


def read_topology(root: Path = Path("/"), allowed: Collection[int] | None = None) -> Topology:
    """Read /sys and /proc under `root`. Sandboxes that hide them get one core per CPU."""
    system = root / "sys/devices/system"
    node_of = {
        cpu: int(path.parent.name.removeprefix("node"))
        for path in system.glob("node/node[0-9]*/cpulist")
        if (listed := _read(path))
        for cpu in parse_cpus(listed)
    }
    by_core = defaultdict(list)
    for cpu in sorted(allowed or os.sched_getaffinity(0)):
        siblings = _read(system / f"cpu/cpu{cpu}/topology/thread_siblings_list") or str(cpu)
        by_core[node_of.get(cpu, 0), siblings].append(cpu)
    cores = sorted(Core(node, tuple(cpus)) for (node, _), cpus in by_core.items())
    nodes = len(set(node_of.values())) or 1
    return Topology(tuple(cores), min(_quotas(root), default=None), nodes)


def _quotas(root: Path) -> Iterator[float]:
    """The limits on our cgroup and its ancestors, in either version of the hierarchy.

    A container may see its own cgroup mounted as the root, which the walk upwards reaches too.
    """
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        mount = root / "sys/fs/cgroup" / ("cpu" if controllers else "")
        own = Path(group.lstrip("/"))
        for folder in (mount / part for part in (own, *own.parents)):
            files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
            match " ".join(_read(folder / name) for name in files).split():
                case [quota, period] if quota.isdigit():
                    yield int(quota) / int(period)


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""
