"""The steps of a decoding loop, for a `lockstep` script."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Self

from corestage_runtime.arrays import Array
from corestage_runtime.decoding.cache_budget import CacheBudget
from corestage_runtime.decoding.decoder import Cache, Decoder
from corestage_runtime.decoding.lockstep import Script, Work
from corestage_runtime.weights.matrices import Matrix
from corestage_stages import State

_PREFILL_ROWS = 64  # per step, so that a long prompt holds up the others only briefly


@dataclass(frozen=True, eq=False)
class Pass(Work):
    """Answered with the final state and the logits of the last of `rows`."""

    decoder: Decoder
    head: Matrix
    cache: Cache
    rows: Array

    @property
    def kind(self) -> object:
        return self.head

    def do(self, batch: Sequence[Self]) -> Sequence[object]:
        states, logits = self.decoder.step([(p.cache, p.rows) for p in batch], self.head)
        ends = accumulate(len(p.rows) for p in batch)
        return [(states[end - 1], own) for end, own in zip(ends, logits, strict=True)]


def admit(budget: CacheBudget, capacity: int, keys: Sequence[Hashable]) -> Script[Cache]:
    while (cache := budget.reserve(capacity, keys)) is None:
        yield State.BLOCKED
    return cache


def prefill(
    decoder: Decoder, head: Matrix, cache: Cache, rows: Array
) -> Script[tuple[Array, Array]]:
    while len(rows) > _PREFILL_ROWS:
        yield Pass(decoder, head, cache, rows[:_PREFILL_ROWS])
        yield State.RUNNING
        rows = rows[_PREFILL_ROWS:]
    answer: tuple[Array, Array] = yield Pass(decoder, head, cache, rows)
    return answer
