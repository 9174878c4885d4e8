"""The C core (native/corestage.h): its structures, and a pool of its threads."""

import ctypes
import logging
import weakref
from ctypes import POINTER, c_char_p, c_float, c_int, c_int32, c_void_p
from functools import cache
from importlib.resources import files
from pathlib import Path

from corestage_runtime.arrays import Array
from corestage_stages import StageSpec, not_found

log = logging.getLogger(__name__)

PANEL = 16
PAIR = 2 * PANEL
GROUP = 32
HEAD = 64
MOST_PAGES = 32
INT8, BFLOAT16, FLOAT32 = range(3)
_SPIN_MICROSECONDS = {True: 30, False: 300}  # by whether other stages share the cores


def _fields(kind: type, names: str) -> list[tuple[str, type]]:
    return [(name, kind) for name in names.split()]


class CMatrix(ctypes.Structure):
    _fields_ = _fields(c_void_p, "data bias") + _fields(c_int32, "format outputs inputs")


class CLayer(ctypes.Structure):
    _fields_ = _fields(CMatrix, "query key value out gate up down") + _fields(
        c_void_p, "attention_norm mlp_norm query_norm key_norm"
    )


class CModel(ctypes.Structure):
    _fields_ = (
        _fields(POINTER(CLayer), "layers")
        + _fields(c_void_p, "norm frequencies")
        + _fields(c_int32, "depth width heads kv_heads head_size window")
        + _fields(c_float, "epsilon")
    )


class CRow(ctypes.Structure):
    _fields_ = _fields(c_void_p, "cache") + _fields(c_int32, "capacity slot position wanted")


class CNorm(ctypes.Structure):
    _fields_ = _fields(c_void_p, "weight bias")


class CAttention(ctypes.Structure):
    _fields_ = _fields(CNorm, "norm") + _fields(CMatrix, "query key value out")


class CBlock(ctypes.Structure):
    _fields_ = (
        _fields(CAttention, "own cross") + _fields(CNorm, "norm") + _fields(CMatrix, "up down")
    )


class CStack(ctypes.Structure):
    _fields_ = (
        _fields(POINTER(CBlock), "blocks")
        + _fields(c_void_p, "watched")
        + _fields(c_int32, "depth heads decoder format")
    )


class CKVCache(ctypes.Structure):
    _fields_ = _fields(c_void_p, "data bias") + _fields(c_int32, "pages length")


class CSequence(ctypes.Structure):
    _fields_ = (
        _fields(CKVCache, "own cross") + _fields(c_void_p, "scores") + _fields(c_int32, "count")
    )


class CConvolution(ctypes.Structure):
    _fields_ = _fields(c_void_p, "weights bias frequency gain winograd") + _fields(
        c_int32, "outputs inputs taps dilation activation"
    )


def library_path() -> Path:
    return Path(str(files("corestage_runtime") / "libcorestage.so"))


@cache
def library() -> ctypes.CDLL:
    """ctypes releases the GIL for the length of each call."""
    core = ctypes.CDLL(str(library_path()))
    pointer, matrix = c_void_p, POINTER(CMatrix)
    for name, result, arguments in (
        ("kernel_name", c_char_p, [c_int]),
        ("pool_create", pointer, [c_int] * 3),
        ("pool_destroy", None, [pointer]),
        ("multiply", c_int, [pointer, matrix, pointer, c_int, pointer]),
        ("step", c_int, [pointer, POINTER(CModel), pointer, c_int, pointer, matrix, pointer]),
        ("transform", c_int, [pointer, POINTER(CStack), pointer, c_int, pointer]),
        ("store_cross_kv", c_int, [pointer, POINTER(CStack), POINTER(CKVCache), pointer, c_int]),
        ("convolve", c_int, [pointer, POINTER(CConvolution), pointer, c_int, *[pointer] * 3]),
    ):
        function = getattr(core, f"cs_{name}")
        function.restype, function.argtypes = result, arguments
    return core


def kernel_names() -> list[str]:
    """The kernels that this CPU can run, fastest first."""
    names: list[str] = []
    while name := library().cs_kernel_name(len(names)):
        names.append(name.decode())
    return names


def address(array: Array | None) -> int | None:
    if array is not None and not array.flags.c_contiguous:
        raise ValueError("the C core reads only contiguous arrays")
    return None if array is None else array.ctypes.data


class Pool:
    """The threads and kernels that a stage computes with."""

    def __init__(self, spec: StageSpec) -> None:
        names = kernel_names()
        if (name := spec.settings.get("kernels", names[0])) not in names:
            raise not_found("kernels for this CPU", name, names)
        if names == ["portable"]:
            log.warning("this CPU lacks AVX2 and Arm dot products, so it runs slow portable code")
        spin = _SPIN_MICROSECONDS[spec.shares_cores]
        self._as_parameter_ = library().cs_pool_create(spec.threads, names.index(name), spin)
        if not self._as_parameter_:
            raise MemoryError(f"cannot start {spec.threads} threads")
        weakref.finalize(self, library().cs_pool_destroy, self._as_parameter_).atexit = False
