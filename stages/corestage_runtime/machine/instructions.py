"""Choose a precision from the CPU's instructions."""

from functools import cache
from pathlib import Path

from corestage_stages import InvalidRequest


@cache
def cpu_flags() -> set[str]:
    """The words of /proc/cpuinfo, such as `avx2`."""
    return set(Path("/proc/cpuinfo").read_text().split())


def chosen_precision(asked: str) -> str:
    """`auto` becomes `bfloat16` where the CPU has it, and else `float32`, which is then faster."""
    native = bool(cpu_flags() & {"avx512_bf16", "amx_bf16", "bf16"})
    if asked == "bfloat16" and not native:
        raise InvalidRequest("this CPU has no bfloat16 instructions; use float32")
    return asked if asked != "auto" else "bfloat16" if native else "float32"
