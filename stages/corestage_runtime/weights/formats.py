"""Integer matrices: their codes and scales, and the packed layout that corestage.h describes."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, takewhile
from typing import Any

import numpy as np

from corestage_runtime.arrays import Array
from corestage_runtime.native import GROUP, PANEL, ffi, lib

_SUPERGROUP: int = lib.CS_SUPERGROUP
_QUADS = GROUP // 4
_PACKING_ROWS = 8 * PANEL  # at a time, to stay in the processor's cache


@dataclass(frozen=True)
class Format:
    number: int
    bits: int
    zero: int
    scaling: int


FORMATS = {
    ffi.string(traits.name).decode(): Format(number, traits.bits, traits.zero, traits.scaling)
    for number, traits in enumerate(takewhile(bool, map(lib.cs_format_traits, count())))
}


@dataclass(frozen=True)
class Quantized:
    """An integer matrix that is not yet packed. Indexing it selects outputs."""

    format: str
    """`int8`, `int5`, `int4`, or a format of GGUF's."""
    codes: Array
    """uint8 [outputs, inputs]. A weight is its scale times its code less the format's zero."""
    scales: Array
    """float16 [outputs, groups], or with subscales their factors: [outputs, supergroups, 2]."""
    subscales: Array | None = None
    """int8 [outputs, groups, 2]: a scale and a minimum, or a scale for each half of the group."""

    def __getitem__(self, rows: Any) -> "Quantized":
        subscales = None if self.subscales is None else self.subscales[rows]
        return Quantized(self.format, self.codes[rows], self.scales[rows], subscales)

    def columns(self, start: int, end: int) -> "Quantized":
        """Both must be multiples of `unit`."""
        scales = self.scales[:, start // self.unit : end // self.unit]
        groups = slice(start // GROUP, end // GROUP)
        subscales = None if self.subscales is None else self.subscales[:, groups]
        return Quantized(self.format, self.codes[:, start:end], scales, subscales)

    @property
    def unit(self) -> int:
        """How many inputs share one of `scales`."""
        return GROUP if self.subscales is None else GROUP * _SUPERGROUP

    def floats(self) -> Array:
        """[outputs, inputs]."""
        traits, scales = FORMATS[self.format], self.scales.astype(np.float32)
        halves = self.codes.reshape(len(self.codes), -1, 2, GROUP // 2) - np.float32(traits.zero)
        if self.subscales is None:
            weights = halves * scales[:, :, None, None]
        else:
            factors = scales.repeat(_SUPERGROUP, axis=1)
            if traits.scaling == lib.CS_SPLIT:
                weights = halves * (factors[:, :, :1] * self.subscales)[..., None]
            else:
                both = (factors * self.subscales)[..., None]
                weights = halves * both[:, :, :1] - both[:, :, 1:]
        return np.asarray(weights.reshape(self.codes.shape))

    def entries(self, name: str) -> Iterator[tuple[str, Array]]:
        """The tensors to keep in the cache, from which `Matrix.read` and `Weights` read it."""
        yield f"{name}.packed", self.packed()
        yield f"{name}.layout", np.array([FORMATS[self.format].number, *self.codes.shape])

    def packed(self) -> Array:
        """[panels, bytes]."""
        starts = range(0, len(self.codes), _PACKING_ROWS)
        return np.concatenate([_pack(self[start : start + _PACKING_ROWS]) for start in starts])


def packed_shape(format: str, outputs: int, inputs: int) -> tuple[int, int]:
    traits, groups = FORMATS[format], inputs // GROUP
    factors = 0 if traits.scaling == lib.CS_PLAIN else 4 * -(-groups // _SUPERGROUP)
    return -(-outputs // PANEL), PANEL * (groups * (traits.bits * GROUP // 8 + 2) + factors)


def _pack(matrix: Quantized) -> Array:
    codes = _pack_codes(matrix.codes, FORMATS[matrix.format].bits)
    if matrix.subscales is None:
        return _join(codes, _by_panel(matrix.scales)).reshape(len(codes), -1)
    factors = _by_panel(matrix.scales)
    groups = _join(codes, _by_panel(matrix.subscales)).reshape(*factors.shape[:2], -1)
    return _join(factors, groups).reshape(len(codes), -1)


def _pack_codes(codes: Array, bits: int) -> Array:
    """As a word for each quad: [panels, groups, quads or planes, PANEL]."""
    words = np.ascontiguousarray(codes).view(np.uint32)
    quads = _by_panel(words.reshape(len(codes), -1, _QUADS))
    if bits == 8:
        return np.asarray(quads ^ np.uint32(0x80808080))
    low = quads & np.uint32(0x0F0F0F0F)
    parts = [low[:, :, 0::2] | low[:, :, 1::2] << 4]
    places = np.arange(_QUADS, dtype=np.uint32)[:, None]
    for bit in range(4, bits):
        plane = (quads >> bit & np.uint32(0x01010101)) << places
        parts.append(np.bitwise_or.reduce(plane, axis=2, keepdims=True))
    return np.concatenate(parts, axis=2)


def _by_panel(array: Array) -> Array:
    """[outputs, ...] -> [panels, ..., PANEL]."""
    padded = np.pad(array, [(0, -len(array) % PANEL)] + [(0, 0)] * (array.ndim - 1))
    return np.moveaxis(padded.reshape(-1, PANEL, *array.shape[1:]), 1, -1)


def _join(*parts: Array) -> Array:
    """Each [panels, groups, ...] -> [panels, groups, all of their bytes]."""
    flat = [np.ascontiguousarray(part).reshape(*part.shape[:2], -1) for part in parts]
    return np.concatenate([part.view(np.uint8) for part in flat], axis=2)
