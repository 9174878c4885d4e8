"""A GGUF file's metadata and tensors. Quantised tensors keep their own codes and scales."""

import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import gguf
import numpy as np
from gguf import GGUFValueType

from corestage_runtime import BFLOAT16, Array, Quantized, model_files, widened
from corestage_shared.gguf_blocks import UNPACKERS
from corestage_stages import InvalidRequest

T = TypeVar("T")

READ_BY = (__name__, "corestage_shared.gguf_blocks")
"""The code that files derived from a GGUF file depend on."""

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
        return self.type in _FLOATS or self.type in UNPACKERS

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
        matrix = UNPACKERS[self.type](blocks[rows])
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
            f"use a file with only these types: {', '.join([*UNPACKERS, *_FLOATS])}"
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
