"""The CPU's instructions, what a virtual CPU hides of them, and the cores that we may use."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from corestage.doctor.baseline import PASS_THROUGH
from corestage.doctor.finding import Finding
from corestage_runtime.machine.cpu_list import format_cpus
from corestage_runtime.machine.topology import Topology, read_text

# QEMU's own models, which show a fixed set of instructions whatever the host has.
_MADE_UP = re.compile(
    r"QEMU Virtual|Common (32-bit )?KVM|Intel (Core|Xeon) Processor \(|AMD EPYC(-\w+)* Processor"
)
# Intel's Xeons by model number in family 6: Skylake to Ice Lake, and Sapphire Rapids onwards.
_XEONS = dict.fromkeys(("85", "106", "108"), ("avx512bw",)) | dict.fromkeys(
    ("143", "207", "173"), ("avx512bw", "amx_int8")
)
_NAMES = {"avx512bw": "AVX-512", "amx_int8": "AMX"}


def check_instructions(kernels: Sequence[str], root: Path = Path("/")) -> Iterator[Finding]:
    """`kernels` are those that the C core can run here, fastest first."""
    first_cpu = read_text(root / "proc/cpuinfo").partition("\n\n")[0]
    cpu = dict(re.findall(r"(?m)^(.+?)[ \t]*: ?(.*)$", first_cpu))
    name, flags = cpu.get("model name", "The CPU"), cpu.get("flags", "").split()
    virtual = "hypervisor" in flags
    if kernels[0] == "portable":
        lack = "AVX2, FMA or F16C" if flags else "Arm's dot product instructions"
        advice = PASS_THROUGH if virtual else "Choose the smallest models, or a newer CPU."
        yield Finding(
            "warning", "instructions", f"{name} lacks {lack}, so models run slowly", advice
        )
        return
    yield Finding("ok", "instructions", f"{name} runs the {kernels[0]} kernels")
    if not virtual:
        return
    is_xeon = (cpu.get("vendor_id"), cpu.get("cpu family")) == ("GenuineIntel", "6")
    expected = _XEONS.get(cpu.get("model", ""), ()) if is_xeon else ()
    if hidden := [_NAMES[flag] for flag in expected if flag not in flags]:
        text = f"this kind of CPU has {' and '.join(hidden)}, which the virtual machine hides"
        yield Finding("warning", "instructions", text, PASS_THROUGH)
    elif _MADE_UP.search(name):
        text = "the virtual machine shows a generic CPU, which may hide faster instructions"
        yield Finding("warning", "instructions", text, PASS_THROUGH)


def check_cores(topology: Topology) -> Iterator[Finding]:
    cores, quota = len(topology.cores), topology.quota
    text = f"{cores} physical core(s), as CPUs {format_cpus(topology.cpus)}"
    text += f", on {topology.nodes} NUMA nodes" * (topology.nodes > 1)
    if quota and quota < cores:
        yield Finding(
            "warning",
            "cores",
            f"{text}, but a quota allows only the time of {quota:g}",
            "Stages use fewer threads to fit. To use more, raise Docker's --cpus, the pod's CPU "
            "limit or systemd's CPUQuota. A quota pauses stages, and --cpuset-cpus does not.",
        )
    elif cores < 2:
        advice = "Give it two or more, or a conversation's stages will wait for one another."
        yield Finding("warning", "cores", text, advice)
    else:
        yield Finding("ok", "cores", text)
