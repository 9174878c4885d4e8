"""Give each buffer a slot of the arena, and turn operations into the C core's records."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from corestage_runtime.native import ffi, lib, pointer


@dataclass(eq=False)
class Buffer:
    """`width` numbers for each row, between one operation and the next.

    Only a `Builder` makes one, and notes in it the forms in which operations need it.
    """

    width: int
    narrow: bool
    floats: bool = False
    quantized: bool = False
    spans: int = lib.CS_NO_SPANS
    """The kind that its quantised form is in, if a GEMM reads that."""

    @property
    def quantized_bytes(self) -> int:
        """Of each row."""
        if self.spans:
            return int(lib.cs_span_row_bytes(self.spans, self.width))
        return int(lib.cs_quantized_row_bytes(self.width))


@dataclass(frozen=True)
class Op:
    kind: str
    """A member of cs_op's union."""
    fields: Any
    """Its value, with buffers and arrays in place of slots and pointers."""


class Plan:
    """Slot 0 is NULL, the arguments follow, and the rest are reused as their buffers die."""

    def __init__(self, sections: Sequence[Sequence[Op]], arguments: Sequence[Buffer]) -> None:
        self.row_bytes: dict[int, int] = {}
        """Of each slot in the arena."""
        self._slots = {(buffer, "floats"): i + 1 for i, buffer in enumerate(arguments)}
        self._arguments = set(self._slots)
        self._free: dict[tuple[str, int], list[int]] = defaultdict(list)
        self._dead: set[Buffer] = set()
        self._pointers: list[Any] = []  # kept alive for the C core
        self.sections = [self._section(section) for section in sections]

    def _section(self, ops: Sequence[Op]) -> Any:
        last_use = {buffer: i for i, op in enumerate(ops) for buffer in _buffers(op.fields)}
        if self._dead & last_use.keys():
            raise ValueError("only arguments outlive a section")
        records = []
        for i, op in enumerate(ops):
            kind = getattr(lib, f"CS_{op.kind.upper()}")
            records.append({"kind": kind, op.kind: self._lower(op.fields)})
            for buffer in dict.fromkeys(_buffers(op.fields)):
                if last_use[buffer] == i:
                    self._release(buffer)
        return ffi.new("cs_op[]", records)

    def _lower(self, value: Any) -> Any:
        match value:
            case Buffer():
                slots = {form: self._slot(value, form) for form in ("floats", "quantized")}
                return slots | {"width": value.width, "narrow": value.narrow, "spans": value.spans}
            case dict():
                return {name: self._lower(item) for name, item in value.items() if item is not None}
            case list():
                return [self._lower(item) for item in value]
            case np.ndarray():
                self._pointers.append(held := pointer(value))
                return ffi.cast("void *", held)
        return value

    def _slot(self, buffer: Buffer, form: str) -> int:
        if not getattr(buffer, form):
            return 0
        if (buffer, form) not in self._slots:
            if not (free := self._free[form, buffer.width]):
                free.append(slot := 1 + len(self._arguments) + len(self.row_bytes))
                floats = form == "floats"
                self.row_bytes[slot] = 4 * buffer.width if floats else buffer.quantized_bytes
            self._slots[buffer, form] = free.pop()
        return self._slots[buffer, form]

    def _release(self, buffer: Buffer) -> None:
        if (buffer, "floats") not in self._arguments:
            self._dead.add(buffer)
        for form in ("floats", "quantized"):
            if (buffer, form) in self._slots and (buffer, form) not in self._arguments:
                self._free[form, buffer.width].append(self._slots.pop((buffer, form)))


def _buffers(value: Any) -> Iterator[Buffer]:
    if isinstance(value, Buffer):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _buffers(item)
