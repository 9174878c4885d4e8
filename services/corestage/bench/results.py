"""Result files, in the layout and with the keys of vLLM-Omni's edge benchmark."""

import json
import os
import platform
import re
import shutil
import subprocess
from importlib.metadata import version
from pathlib import Path
from typing import Any

from corestage.media.whole_file import write_whole
from corestage_runtime.machine.topology import read_topology

SCHEMA = 1


def write_result(path: Path, meta: dict[str, Any], **sections: Any) -> None:
    meta = meta | {"version": version("corestage"), "git_sha": _git_sha(), "hardware": _hardware()}
    path.parent.mkdir(parents=True, exist_ok=True)
    text = json.dumps({"schema": SCHEMA, "meta": meta, **sections}, indent=1, ensure_ascii=False)
    write_whole(path, f"{text}\n".encode())


def _git_sha() -> str | None:
    """Of Corestage itself, when it runs from a clone."""
    clone = Path(__file__).parents[3]
    if not ((clone / ".git").exists() and shutil.which("git")):
        return None
    head = subprocess.run(["git", "rev-parse", "HEAD"], cwd=clone, capture_output=True, text=True)
    return head.stdout.strip() or None


def _hardware() -> dict[str, Any]:
    named = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    topology = read_topology()
    return {
        "cpu": named[1] if named else platform.machine(),
        "cpus": len(topology.cpus),
        "physical_cores": len(topology.cores),
        "quota": topology.quota,
        "memory_bytes": os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"),
    }
