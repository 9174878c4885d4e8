"""How much more memory this process and its children can take."""

import re
from collections.abc import Iterator
from pathlib import Path

from corestage_runtime.machine.topology import cgroups, read_text


def available_bytes(root: Path = Path("/")) -> int:
    """The memory that we may still take. Pages of files count as free: the kernel can drop them."""
    machine = 1024 * _figure(root / "proc/meminfo", "MemAvailable:")
    return min([machine, *_room_in_cgroups(root)])


def _room_in_cgroups(root: Path) -> Iterator[int]:
    for folder, legacy in cgroups(root, "memory"):
        limit = read_text(folder / ("memory.limit_in_bytes" if legacy else "memory.max"))
        if limit.isdigit():
            yield int(limit) - _figure(folder / "memory.stat", "total_rss" if legacy else "anon")


def _figure(path: Path, name: str) -> int:
    found = re.search(rf"^{name}\s+(\d+)", read_text(path), re.MULTILINE)
    return int(found[1]) if found else 0
