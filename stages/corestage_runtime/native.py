"""The C core, with bindings made from its header, and a pool of its threads."""

import logging
import re
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
from cffi import FFI

from corestage_runtime.arrays import Array
from corestage_stages import StageSpec, not_found

log = logging.getLogger(__name__)

LIBRARY = Path(str(files("corestage_runtime") / "libcorestage.so"))
HEADER = LIBRARY.with_name("corestage.h")

ffi: Any = FFI()
ffi.cdef(re.sub(r"(?m)^#.*", "", HEADER.read_text(encoding="utf-8")))
lib = ffi.dlopen(str(LIBRARY))
"""cffi releases the GIL for the length of each call."""

PANEL: int = lib.CS_PANEL
GROUP: int = lib.CS_GROUP
"""A quantised matrix has a multiple of this many inputs, which share a scale."""
PAGE: int = lib.CS_PAGE
LANES = 16
"""Rows of floats are a multiple of this wide: the most that any CPU's vectors hold."""
MAX_HEAD_SIZE: int = lib.CS_MAX_HEAD_SIZE
"""The most features that a head of attention may have."""

_CACHE_LINE = 64
_WITH_BFLOAT16 = ("amx", "avx512bf16")
_SPIN_MICROSECONDS = {True: 100, False: 300}  # by whether other stages share the cores


def kernel_names() -> list[str]:
    """The kernels that this CPU can run, fastest first."""
    names: list[str] = []
    while name := lib.cs_kernel_name(len(names)):
        names.append(ffi.string(name).decode())
    return names


def pointer(array: Array | None, kind: str = "char[]") -> Any:
    """It keeps the array alive, but only for as long as Python holds it."""
    return ffi.NULL if array is None else ffi.from_buffer(kind, array)


def aligned_empty(shape: tuple[int, ...], dtype: type = np.float32) -> Array:
    """Aligned to a cache line, which numpy's own arrays are not."""
    size = np.dtype(dtype).itemsize
    for length in shape:
        size *= length
    spare = np.empty(size + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, spare, -spare.ctypes.data % _CACHE_LINE)


class Pool:
    """The threads and kernels that a stage computes with."""

    def __init__(self, spec: StageSpec) -> None:
        names = kernel_names()
        if (name := spec.settings.get("kernels", names[0])) not in names:
            raise not_found("kernels for this CPU", name, names)
        if names == ["portable"]:
            log.warning("this CPU lacks AVX2 and Arm dot products, so it runs slow portable code")
        self.kernels: str = name
        """One of `kernel_names`."""
        self.has_bfloat16: bool = name in _WITH_BFLOAT16
        """Whether those kernels can multiply in bfloat16."""
        self.bfloat16: bool = spec.precision == "bfloat16" or (
            spec.precision == "auto" and self.has_bfloat16
        )
        """Whether a stage that has the choice should multiply in it."""
        spin = _SPIN_MICROSECONDS[spec.shares_cores]
        if not (pool := lib.cs_pool_create(spec.threads, names.index(name), spin)):
            raise MemoryError(f"cannot start {spec.threads} threads")
        self._pool = ffi.gc(pool, lib.cs_pool_destroy)

    def run(self, ops: Any, count: int, batch: Any) -> None:
        if not lib.cs_run(self._pool, ops, count, batch):
            raise MemoryError

    def call(self, function: Any, *arguments: Any) -> None:
        """One of the core's functions that take a pool first."""
        function(self._pool, *arguments)
