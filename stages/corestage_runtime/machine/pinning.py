"""Confine this process. Threads inherit these settings, so they must come before any thread."""

import ctypes
import logging
import os
import platform
import signal
from collections.abc import Collection

log = logging.getLogger(__name__)

_PR_SET_PDEATHSIG = 1
_MPOL_BIND = 2
_SET_MEMPOLICY = {"x86_64": 238, "aarch64": 237}  # libc has no wrapper for this system call
_THREAD_COUNTS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "RAYON_NUM_THREADS")


def pin(cpus: Collection[int], threads: int, memory_node: int | None) -> None:
    os.sched_setaffinity(0, cpus)
    os.environ.update(dict.fromkeys(_THREAD_COUNTS, str(threads)))
    # numpy's pool otherwise spins for about 0.1 s after each product, on the model's own cores.
    os.environ["OPENBLAS_THREAD_TIMEOUT"] = "4"
    if memory_node is not None:
        _bind_memory(memory_node)


def die_with_parent(parent: int, by: signal.Signals = signal.SIGKILL) -> None:
    """The kernel sends the signal when the thread that started us ends, however it ends."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(by))
    if os.getppid() != parent:
        raise SystemExit(1)


def yield_to_others() -> None:
    """Let the calling thread, and those it starts, run only when a core is otherwise idle."""
    os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))


def _bind_memory(node: int) -> None:
    mask = (ctypes.c_uint64 * (node // 64 + 1))()
    mask[node // 64] = 1 << node % 64
    number = _SET_MEMPOLICY.get(platform.machine(), -1)
    bits = ctypes.c_ulong(64 * len(mask) + 1)
    if ctypes.CDLL(None, use_errno=True).syscall(ctypes.c_long(number), _MPOL_BIND, mask, bits):
        log.warning("memory is not bound to node %d: %s", node, os.strerror(ctypes.get_errno()))
