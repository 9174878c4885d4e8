"""A fixed number of pages, shared by the sequences that start alike.

Pages that hold known positions form a tree, in which a page's keys follow its parent's. There is
one key for each position, and equal keys must mean equal embeddings. A page that nobody uses stays
in the tree until its memory is needed.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

import numpy as np

from corestage_runtime.arrays import Array
from corestage_runtime.native import PAGE, aligned_empty
from corestage_runtime.ops.kv_cache import KVLayout

_SLAB_BYTES = 32 << 20  # taken from the system at a time, so that it comes in huge pages

Keys = tuple[Hashable, ...]


@dataclass(eq=False)
class Page:
    memory: Array
    users: int = 0
    keys: Keys = ()
    parent: "Page | None" = None
    children: "dict[Keys, Page]" = field(default_factory=dict)


def new_root() -> Page:
    return Page(np.empty(0, np.uint8))


def known_pages(root: Page, keys: Sequence[Hashable]) -> list[Page]:
    """The whole pages that `keys` start with."""
    found = [root]
    for start in range(0, len(keys) - PAGE + 1, PAGE):
        if not (page := found[-1].children.get(tuple(keys[start : start + PAGE]))):
            break
        found.append(page)
    return found[1:]


def closest_child(parent: Page, keys: Sequence[Hashable]) -> tuple[Page, int]:
    """The page after `parent` that starts most like `keys`, and for how many positions."""
    shared = ((child, _shared(child.keys, keys)) for child in parent.children.values())
    return max(shared, key=lambda pair: pair[1], default=(parent, 0))


def _shared(a: Sequence[Hashable], b: Sequence[Hashable]) -> int:
    differing = (i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y)
    return next(differing, min(len(a), len(b)))


class PagePool:
    def __init__(self, layout: KVLayout, count: int, most_idle: int) -> None:
        """With more than `most_idle` unused pages in the tree, those go before new memory does."""
        self._layout, self._most_idle = layout, most_idle
        self._unmade = count
        self._free: list[Page] = []
        self._idle: dict[Page, None] = {}  # least recently used first, so children before parents

    @property
    def available(self) -> int:
        return self._unmade + len(self._free) + len(self._idle)

    def take(self) -> Page:
        """A page outside the tree. What it held is still in its memory."""
        if not self._free:
            if self._unmade and len(self._idle) <= self._most_idle:
                self._add_slab()
            else:
                self._evict(next(iter(self._idle)))
        return self.share(self._free.pop())

    def share(self, page: Page) -> Page:
        page.users += 1
        self._idle.pop(page, None)
        return page

    def release(self, pages: Sequence[Page]) -> None:
        """One sequence's pages, in its order."""
        for page in reversed(pages):
            page.users -= 1
            if not page.users and page.parent:
                self._idle[page] = None
            elif not page.users:
                self._free.append(page)

    def publish(self, page: Page, parent: Page, keys: Keys) -> Page:
        """Put a page in the tree. Gives the one to use: another may hold the same already."""
        if twin := parent.children.get(keys):
            self.release([page])
            return self.share(twin)
        for sibling in list(parent.children.values()):
            if not sibling.users and sibling.keys == keys[: len(sibling.keys)]:
                self._evict(sibling)  # a part of this one
        page.parent, page.keys, parent.children[keys] = parent, keys, page
        return page

    def _evict(self, page: Page) -> None:
        assert page.parent and not page.children
        del self._idle[page], page.parent.children[page.keys]
        page.parent, page.keys = None, ()
        self._free.append(page)

    def _add_slab(self) -> None:
        count = min(self._unmade, -(-_SLAB_BYTES // self._layout.page_stride))
        slab = aligned_empty((count, self._layout.page_stride), np.uint8)
        self._free += [Page(memory) for memory in slab[::-1]]
        self._unmade -= count
