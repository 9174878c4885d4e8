"""A GGUF file's metadata and tensors. Quantised tensors keep their own codes and scales."""

import math
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import gguf
import numpy as np
from gguf import GGUFValueType

from corestage_runtime import BFLOAT16, Array, Quantized, model_files, widened
from corestage_stages import InvalidRequest

T = TypeVar("T")

_FLOATS: dict[str, np.dtype[Any]] = {
    "F32": np.dtype("<f4"),
    "F16": np.dtype("<f2"),
    "BF16": BFLOAT16,
}


@dataclass(frozen=True)
class GgufTensor:
    """Where a tensor is stored, and how."""

    name: str
    type: str
    shape: Sequence[int]
    """Outermost first, as in numpy. The file lists them in the other order."""
    path: Path
    offset: int

    @property
    def runs_as_stored(self) -> bool:
        """Whether the engine has its format. Other types can only be read as `floats`."""
        return self.type in _FLOATS or self.type in _UNPACKERS

    def check_type(self) -> None:
        if not self.runs_as_stored:
            raise self._unsupported()

    def mapped(self) -> Array:
        """Floats as they are stored, or for a quantised type [..., bytes of a row]."""
        dtype: np.dtype[Any]
        if self.type in _FLOATS:
            dtype, shape = _FLOATS[self.type], tuple(self.shape)
        else:
            dtype = np.dtype(np.uint8)
            shape = gguf.quant_shape_to_byte_shape(self.shape, gguf.GGMLQuantizationType[self.type])
        # A mapping of its own, so that its pages leave our memory with the array.
        return np.asarray(np.memmap(self.path, dtype, "r", self.offset, shape))

    def read(self, rows: Array | slice = slice(None)) -> Array | Quantized:
        """A quantised matrix as `Quantized`, and any other tensor as floats of a stored type."""
        self.check_type()
        if self.type in _FLOATS:
            return self.mapped()[rows]
        if len(self.shape) != 2:
            return self.floats()[rows]
        _, block_bytes = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[self.type]]
        blocks = self.mapped().reshape(self.shape[0], -1, block_bytes)
        matrix = _UNPACKERS[self.type](blocks[rows])
        if not np.isfinite(matrix.scales).all():
            raise InvalidRequest(f"{self.path} is damaged: a scale of {self.name} is not finite")
        return matrix

    def floats(self) -> Array:
        return self.dequantize(self.mapped())

    def dequantize(self, rows: Array) -> Array:
        """Some rows of `mapped`, in float32."""
        if self.type in _FLOATS:
            return widened(rows)
        try:
            return gguf.dequantize(rows, gguf.GGMLQuantizationType[self.type])
        except NotImplementedError:
            raise self._unsupported() from None

    def _unsupported(self) -> InvalidRequest:
        return InvalidRequest(
            f"{self.path} stores {self.name} as {self.type}, which is not supported; "
            f"use a file with only these types: {', '.join([*_UNPACKERS, *_FLOATS])}"
        )


class GgufFile:
    def __init__(self, path: Path) -> None:
        """`path` may be any part of a split file."""
        parts = model_files.gguf_parts(path)
        self.path = parts[0]
        self.metadata, self.tensors = _read_header(self.path)
        count = self.optional("split.count", int) or 1
        if count != len(parts):
            raise InvalidRequest(
                f"{path} is one of {count} parts; keep them in one folder, "
                f"named like model-00001-of-{count:05}.gguf"
            )
        for part in parts[1:]:
            self.tensors |= _read_header(part)[1]

    def optional(self, key: str, kind: type[T]) -> T | None:
        value = self.metadata.get(key)
        if value is None or isinstance(value, kind):
            return value
        raise InvalidRequest(
            f"{self.path} has {key} of type {type(value).__name__}, not {kind.__name__}"
        )

    def require(self, key: str, kind: type[T]) -> T:
        value = self.optional(key, kind)
        if value is None:
            raise InvalidRequest(f"{self.path} has no {key} in its metadata")
        return value

    def tensor(self, name: str) -> GgufTensor:
        if name not in self.tensors:
            raise InvalidRequest(f"{self.path} has no tensor {name}")
        return self.tensors[name]


def _read_header(path: Path) -> tuple[dict[str, Any], dict[str, GgufTensor]]:
    try:
        with path.open("rb") as file:
            if file.read(4) != b"GGUF":
                raise InvalidRequest(f"{path} is not a GGUF file")
        with np.errstate(over="raise"):
            reader = _Reader(path)
        metadata = {key: field.contents() for key, field in reader.fields.items()}
    except OSError as error:
        raise InvalidRequest(f"cannot read {path}: {error.strerror}") from error
    except EOFError as error:
        raise InvalidRequest(f"{path} is truncated or damaged: {error}") from error
    except (ValueError, LookupError, ArithmeticError) as error:
        raise InvalidRequest(f"{path} is damaged, or too new to read: {error}") from error
    if reader.byte_order != "I":
        raise InvalidRequest(f"{path} is big-endian; use the little-endian file")
    tensors = {}
    for stored in reader.tensors:
        shape = tuple(reversed(stored.shape.tolist()))
        if not shape or not math.prod(shape):
            raise InvalidRequest(f"{path} is damaged: {stored.name} has shape {shape}")
        tensors[stored.name] = GgufTensor(
            stored.name, stored.tensor_type.name, shape, path, stored.data_offset
        )
    return metadata, tensors


class _Reader(gguf.GGUFReader):
    """The package's reader runs past the end of a file, and spends 40 µs on each list item."""

    def _get(self, offset: int, dtype: Any, count: int = 1, override_order: Any = None) -> Array:
        self._check_end(int(offset) + np.dtype(dtype).itemsize * int(count))
        return np.asarray(super()._get(offset, dtype, count, override_order))

    def _check_end(self, end: int) -> None:
        if end > len(self.data):
            raise EOFError(f"it has {len(self.data):,} bytes, and needs at least {end:,}")

    def _get_field_parts(
        self, orig_offs: int, raw_type: int
    ) -> tuple[int, list[Array], list[int], list[GGUFValueType]]:
        """A value's size in bytes, its parts, the indices of those that are data, its types."""
        if raw_type != GGUFValueType.ARRAY or self.byte_order != "I":
            return super()._get_field_parts(orig_offs, raw_type)
        item_type = GGUFValueType(int(self._get(orig_offs, np.uint32)[0]))
        count = int(self._get(orig_offs + 4, np.uint64)[0])
        start = orig_offs + 12
        if item_type == GGUFValueType.STRING:
            parts, end = self._strings(start, count)
        elif item_type in self.gguf_scalar_to_np:
            parts = [self._get(start, self.gguf_scalar_to_np[item_type], count)]
            end = start + parts[0].nbytes
        else:
            return super()._get_field_parts(orig_offs, raw_type)
        return end - orig_offs, parts, list(range(len(parts))), [GGUFValueType.ARRAY, item_type]

    def _strings(self, offset: int, count: int) -> tuple[list[Array], int]:
        self._check_end(offset + 8 * count)
        data, strings = np.asarray(self.data), []
        for _ in range(count):
            self._check_end(offset + 8)
            (length,) = struct.unpack_from("<Q", data.data, offset)
            strings.append(data[offset + 8 : offset + 8 + length])
            offset += 8 + length
        self._check_end(offset)
        return strings, offset


# Each unpacker takes [rows, blocks, bytes of a block], and its docstring gives a block's layout.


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


_UNPACKERS: dict[str, Callable[[Array], Quantized]] = {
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
