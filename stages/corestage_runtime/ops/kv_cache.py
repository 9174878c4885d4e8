"""Keys and values to attend over, in pages."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from corestage_runtime.arrays import Array
from corestage_runtime.native import LANES, MAX_HEAD_SIZE, PAGE, aligned_empty, ffi, pointer
from corestage_stages import InvalidRequest


def pages_for(positions: int) -> int:
    return -(-positions // PAGE)


@dataclass(frozen=True)
class KVLayout:
    """The shape of a cache. `heads` are those of the keys and values."""

    layers: int
    heads: int
    head_size: int
    exact: bool
    """In float32, and not bfloat16."""

    def __post_init__(self) -> None:
        if self.head_size % LANES or not 0 < self.head_size <= MAX_HEAD_SIZE:
            raise InvalidRequest(
                f"a head's size must be a multiple of {LANES} up to {MAX_HEAD_SIZE}, "
                f"not {self.head_size}"
            )
        if self.layers < 1 or self.heads < 1:
            raise InvalidRequest(f"a model cannot have {self.layers} layers of {self.heads} heads")

    @property
    def position_bytes(self) -> int:
        return self.layers * self.heads * 2 * self.head_size * (4 if self.exact else 2)

    @cached_property
    def page_bytes(self) -> int:
        return PAGE * self.position_bytes

    @property
    def page_stride(self) -> int:
        """The gap keeps one head's part of every page from landing in the same cache sets."""
        heads = self.layers * self.heads
        return self.page_bytes // heads * (heads | 1)


class KVCache:
    """One sequence's pages. A page needs no clearing before it is written."""

    def __init__(self, layout: KVLayout, capacity: int = 0, bias: Array | None = None) -> None:
        self.layout = layout
        self.length: int = 0
        """How many positions it holds. The caller of `Program.run` advances it."""
        self.pages: list[Array] = []
        self.table: Any = ffi.NULL
        self.first = 0
        """The first position that is not forgotten."""
        self.set_bias(bias)
        self.reserve(capacity)

    @property
    def capacity(self) -> int:
        return self.first + PAGE * len(self.pages)

    def set_bias(self, bias: Array | None) -> None:
        """A number for each position, which is added to its attention scores in every head."""
        self.bias = None if bias is None else np.pad(bias.astype("f"), (0, -len(bias) % PAGE))

    def set_pages(self, pages: list[Array]) -> None:
        """Those that hold the positions from `first` on."""
        if any(len(page) < self.layout.page_bytes for page in pages):
            raise ValueError("a page is too small for this cache")
        self.pages, forgotten = pages, self.first // PAGE
        self.table = ffi.new("void *[]", forgotten + len(pages))
        self.table[forgotten : forgotten + len(pages)] = [pointer(page) for page in pages]

    def reserve(self, capacity: int) -> None:
        """Take memory of its own for this many positions."""
        if (missing := pages_for(capacity - self.capacity)) > 0:
            added = aligned_empty((missing, self.layout.page_stride), np.uint8)
            self.set_pages([*self.pages, *added])

    def forget_before(self, position: int) -> None:
        """Free the pages that a sliding window has left behind."""
        if (count := (position - self.first) // PAGE) > 0:
            self.first += count * PAGE
            self.set_pages(self.pages[count:])

    def copy(self) -> Self:
        """With pages of its own."""
        other = type(self)(self.layout, bias=self.bias)
        other.first, other.length = self.first, self.length
        other.reserve(self.capacity)
        for i in range(pages_for(self.length - self.first)):
            other.pages[i][: self.layout.page_bytes] = self.pages[i][: self.layout.page_bytes]
        return other
