"""Work that can pause between layers, so that a background request soon makes way for another."""

from collections.abc import Generator, Iterator
from typing import Generic, TypeAlias, TypeVar

T = TypeVar("T")

Pausable: TypeAlias = Generator[None, None, T]
"""It yields wherever other requests may take a turn."""


def finished(work: Pausable[T]) -> T:
    try:
        while True:
            next(work)
    except StopIteration as end:
        result: T = end.value
        return result


class Paced(Generic[T]):
    """Iterating does the work, and stops at its pauses only if it is `pausing`."""

    result: T

    def __init__(self, work: Pausable[T], pausing: bool) -> None:
        self._work, self._pausing = work, pausing

    def __iter__(self) -> Iterator[None]:
        self.result = (yield from self._work) if self._pausing else finished(self._work)
