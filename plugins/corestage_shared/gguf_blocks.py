"""GGUF's quantised blocks, as the engine's codes and scales.

Each unpacker takes [rows, blocks, bytes of a block], and its docstring gives a block's layout.
"""

from collections.abc import Callable

import numpy as np

from corestage_runtime import Array, Quantized


def _q8_0(blocks: Array) -> Quantized:
    """A scale, and 32 signed bytes."""
    codes = blocks[..., 2:] ^ 0x80
    return Quantized("int8", _rows(codes), _halves(blocks[..., :2])[..., 0])


def _q4_0(blocks: Array) -> Quantized:
    """A scale, and 32 nibbles."""
    codes = _bit_fields(blocks[..., 2:], bits=4, run=16)
    return Quantized("int4", codes, _halves(blocks[..., :2])[..., 0])


def _q5_0(blocks: Array) -> Quantized:
    """A scale, 32 high bits, and 32 nibbles."""
    codes = _bit_fields(blocks[..., 6:], bits=4, run=16)
    codes |= np.unpackbits(_rows(blocks[..., 2:6]), axis=1, bitorder="little") << 4
    return Quantized("int5", codes, _halves(blocks[..., :2])[..., 0])


def _q4_k(blocks: Array) -> Quantized:
    """Two scales, 12 bytes of subscales, and 256 nibbles."""
    codes = _bit_fields(blocks[..., 16:], bits=4, run=32)
    return Quantized("q4_k", codes, _halves(blocks[..., :4]), _subscales(blocks[..., 4:16]))


def _q5_k(blocks: Array) -> Quantized:
    """Two scales, 12 bytes of subscales, 256 high bits, and 256 nibbles."""
    codes = _bit_fields(blocks[..., 48:], bits=4, run=32)
    codes |= _bit_fields(blocks[..., 16:48], bits=1, run=32) << 4
    return Quantized("q5_k", codes, _halves(blocks[..., :4]), _subscales(blocks[..., 4:16]))


def _q6_k(blocks: Array) -> Quantized:
    """256 nibbles, 256 pairs of high bits, 16 signed subscales, and a scale."""
    codes = _bit_fields(blocks[..., :128], bits=4, run=64)
    codes |= _bit_fields(blocks[..., 128:192], bits=2, run=32) << 4
    subscales = blocks[..., 192:208].copy().view(np.int8).reshape(len(blocks), -1, 2)
    scales = np.pad(_halves(blocks[..., 208:]), ((0, 0), (0, 0), (0, 1)))
    return Quantized("q6_k", codes, scales, subscales)


UNPACKERS: dict[str, Callable[[Array], Quantized]] = {
    "Q4_0": _q4_0,
    "Q5_0": _q5_0,
    "Q8_0": _q8_0,
    "Q4_K": _q4_k,
    "Q5_K": _q5_k,
    "Q6_K": _q6_k,
}


def _rows(blocks: Array) -> Array:
    return blocks.reshape(len(blocks), -1)


def _halves(pairs: Array) -> Array:
    return pairs.copy().view("<f2")


def _bit_fields(packed: Array, bits: int, run: int) -> Array:
    """[rows, values]. `run` bytes hold `run` values in their lowest bits, the next above those."""
    shifts = np.arange(0, 8, bits, dtype=np.uint8)[:, None]
    fields = packed.reshape(len(packed), -1, 1, run) >> shifts
    fields &= (1 << bits) - 1
    return _rows(fields)


def _subscales(packed: Array) -> Array:
    """Eight 6-bit scales and minimums a block, as [rows, groups, 2].

    Bytes 0-3 hold the first four scales, and 4-7 their minimums. The other four of each have
    their low bits in the nibbles of bytes 8-11, and their high bits on top of bytes 0-7.
    """
    first, nibbles = packed[..., :8], packed[..., 8:]
    low = np.concatenate([nibbles & 15, nibbles >> 4], axis=2)
    both = np.stack([first & 63, low | (first >> 6 << 4)], axis=2)
    by_kind = both.reshape(len(packed), -1, 2, 4)  # [rows, fours, scale or minimum, 4]
    return by_kind.swapaxes(2, 3).reshape(len(packed), -1, 2).astype(np.int8)
