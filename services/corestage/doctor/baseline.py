"""The one check that cannot wait for `corestage doctor`, as every command needs numpy.

From 2.4, numpy's wheels die on import without x86-64-v2, which QEMU's default CPU lacks.
"""

import sys
from contextlib import suppress
from pathlib import Path

PASS_THROUGH = (
    "Give the virtual machine the host's CPU, and then power it off and on. That is the type "
    "`host` in Proxmox, `-cpu host` in QEMU and `host-passthrough` in libvirt. In Hyper-V turn off "
    "processor compatibility, and in VMware raise the EVC mode."
)


def warn_if_too_old(cpuinfo: Path = Path("/proc/cpuinfo")) -> None:
    flags: list[str] = []
    with suppress(OSError), cpuinfo.open(errors="replace") as lines:
        flags = next((line.split() for line in lines if line.startswith("flags")), [])
    if "sse2" in flags and "sse4_2" not in flags:
        advice = PASS_THROUGH if "hypervisor" in flags else "Use a newer CPU."
        print(
            "warning: this CPU lacks SSE4.2, so Corestage may stop with an illegal instruction.",
            advice,
            file=sys.stderr,
        )
