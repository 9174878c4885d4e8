"""Why a stage's process ended, and what to do about it."""

import re
import signal
from pathlib import Path

from corestage_runtime.machine.child import describe_exit
from corestage_runtime.machine.topology import read_text

_COUNTERS = "/proc/vmstat"


def out_of_memory_kills() -> int:
    """On the whole machine, including those for a container's limit."""
    found = re.search(r"^oom_kill (\d+)", read_text(Path(_COUNTERS)), re.MULTILINE)
    return int(found[1]) if found else 0


def explain_exit(code: int, memory_ran_out: bool) -> str:
    """`memory_ran_out` if the kernel killed any process for that while this one lived."""
    if code == -signal.SIGILL:
        return (
            "illegal instruction: it used one that this CPU lacks, or that a virtual machine "
            "hides; `corestage doctor` shows which there are"
        )
    if code == -signal.SIGKILL and memory_ran_out:
        return (
            "killed, most likely because memory ran out; use a smaller model or precision, "
            "unload another, or allow more memory (`corestage doctor` shows how much there is)"
        )
    return describe_exit(code)
