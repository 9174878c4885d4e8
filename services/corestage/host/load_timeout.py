"""Tell a stage that hangs as it loads from one that is downloading or reading its model."""

import asyncio
import os
import re
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from corestage_stages import Unavailable

_LOOKS = 10  # in each timeout
_LEAST_RATE = 1024  # bytes a second. Less may be only a log of failed attempts


async def enforce_load_timeout(pid: int, seconds: float) -> NoReturn:
    """Raises once the process and its children have moved hardly any bytes for `seconds`."""
    since, moved = time.monotonic(), await asyncio.to_thread(_bytes_moved, pid)
    while time.monotonic() - since < seconds:
        await asyncio.sleep(seconds / _LOOKS)
        now, total = time.monotonic(), await asyncio.to_thread(_bytes_moved, pid)
        if total - moved >= _LEAST_RATE * (now - since):
            since, moved = now, total
    raise Unavailable(f"loading made no progress for load_timeout ({seconds:g} s)")


def _bytes_moved(pid: int) -> int:
    """Written, or read from disk. The kernel adds a child's count to its parent's as it ends."""
    children: dict[int, list[int]] = defaultdict(list)
    for name in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):  # it has just ended
            _state, parent, *_ = Path(f"/proc/{name}/stat").read_bytes().rpartition(b")")[2].split()
            children[int(parent)].append(int(name))
    family, total = [pid], 0
    for member in family:
        family += children[member]
        with suppress(OSError):
            counts = Path(f"/proc/{member}/io").read_text()
            total += sum(map(int, re.findall(r"(?:wchar|read_bytes): (\d+)", counts)))
    return total
