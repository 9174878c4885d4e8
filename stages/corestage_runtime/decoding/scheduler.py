"""Decide which sequences get pages, and which of their rows go into each pass.

Sequences rank by priority and then by arrival. One that needs pages takes them from those that rank
after it, which later read their inputs again.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import accumulate, count
from typing import Any, Self

from corestage_runtime.arrays import Array
from corestage_runtime.decoding.decoder import Decoder, Feed
from corestage_runtime.decoding.lockstep import Script, Work
from corestage_runtime.decoding.page_pool import (
    Page,
    PagePool,
    closest_child,
    known_pages,
    new_root,
)
from corestage_runtime.machine.memory import available_bytes
from corestage_runtime.native import PAGE
from corestage_runtime.ops.builder import Linear
from corestage_runtime.ops.kv_cache import KVCache, pages_for
from corestage_stages import InvalidRequest, Overloaded, Priority, StageSpec, State

# Rows of prompts in one pass. There are fewer where they would hold up other requests.
_PROMPT_ROWS, _PROMPT_ROWS_BESIDE_OTHERS = 256, 64
_SHARE_OF_MEMORY = 1 / 4  # by default
_MOST_IDLE_BYTES = 1 << 30  # of pages that only keep the prefixes of ended requests


@dataclass(eq=False)
class Generation:
    """One sequence that is being decoded. Its owner appends to `inputs`."""

    inputs: list[Any]
    """One for each position, for the scheduler's `embed`."""
    keys: Sequence[Hashable]
    """Name the leading positions, so that other sequences can share them."""
    rank: tuple[int, int]
    cache: KVCache
    pages: list[Page] = field(default_factory=list)
    published: int = 0
    """How many of its pages are in the pool's tree."""
    long: bool = False
    waiting: bool = False

    @property
    def unread(self) -> int:
        return len(self.inputs) - self.cache.length


class Scheduler:
    """Batches the sequences of a `Decoder`, shares their prefixes, and keeps them within memory."""

    max_batch = 32
    """The most sequences that it plans memory for, and so a good `Stage.max_batch`."""

    def __init__(
        self,
        spec: StageSpec,
        decoder: Decoder,
        head: Linear,
        embed: Callable[[list[Any]], Array],
        context: int,
    ) -> None:
        """`context` is the most positions that the model takes."""
        self._decoder, self._head, self._embed = decoder, head, embed
        page_bytes, longest = decoder.layout.page_bytes, pages_for(context)
        useful = self.max_batch * longest * page_bytes
        default = min(useful, int(_SHARE_OF_MEMORY * available_bytes()))
        given = spec.settings.get("kv_bytes", str(default))
        if not given.isdecimal():
            raise InvalidRequest(f"kv_bytes must be a whole number of bytes, not {given!r}")
        self._bytes = int(given)
        self.positions: int = PAGE * max(1, self._bytes // page_bytes)
        """The most that all sequences hold together."""
        most_idle = min(longest, _MOST_IDLE_BYTES // page_bytes)
        self._pool = PagePool(decoder.layout, self.positions // PAGE, most_idle)
        self._roots: dict[bool, Page] = defaultdict(new_root)  # long sequences have other keys
        self._open: list[Generation] = []
        self._arrivals = count()
        self._closed_one = False  # since the last pass

    @contextmanager
    def open(
        self, inputs: list[Any], keys: Sequence[Hashable], priority: Priority
    ) -> Iterator[Generation]:
        """A sequence that starts with `inputs`. Those with the same leading `keys` share pages."""
        if len(inputs) >= self.positions:
            raise Overloaded(
                f"the prompt has {len(inputs)} tokens, but the stage has room for "
                f"{self.positions} with the reply: its kv_bytes is {self._bytes}, and a token "
                f"takes {self._decoder.layout.position_bytes}"
            )
        rank = (-priority, next(self._arrivals))
        self._open.append(sequence := Generation(inputs, keys, rank, self._decoder.new_cache(0)))
        try:
            yield sequence
        finally:
            self._open.remove(sequence)
            self._closed_one = True
            self._release(sequence)

    def predict(self, sequence: Generation) -> Script[tuple[Array, Array]]:
        """Read what is new in its inputs. Gives the last one's final state, and its logits."""
        if len(sequence.inputs) > self.positions or sequence.unread < 1:
            raise ValueError("a sequence must grow, and stay within the scheduler's positions")
        while isinstance(answer := (yield _Advance(self, sequence)), State):
            yield answer
        state, logits = answer
        return state, logits

    def advance(self, batch: Sequence[Generation]) -> list[State | tuple[Array, Array]]:
        """One pass over the weights."""
        ranked = sorted(batch, key=lambda s: s.rank)
        ready = [s for s in ranked if self._reserve(s)]
        if not ready:  # the first in line may be waiting for a client that has stopped reading
            ready = [s for s in ranked if self._reserve(s, in_turn=False)]
        # The host retries blocked sessions only when another moves, so say that one has.
        held_up, self._closed_one = State.RUNNING if self._closed_one else State.BLOCKED, False
        answers: dict[Generation, Any] = dict.fromkeys(ready, State.RUNNING)
        if rows := _share_rows(ready, alone=len(batch) == len(self._open)):
            states = self._decoder.step([self._feed(s, n) for s, n in rows.items()])
            ends = zip(rows, accumulate(rows.values()), strict=True)
            finished = {sequence: end - 1 for sequence, end in ends if not sequence.unread}
            last = states[list(finished.values())]
            answers.update(zip(finished, zip(last, self._head(last), strict=True), strict=True))
            for sequence in rows:
                self._publish(sequence)
        return [answers.get(sequence, held_up) for sequence in batch]

    def _feed(self, sequence: Generation, rows: int) -> Feed:
        start = sequence.cache.length
        return Feed(
            sequence.cache, self._embed(sequence.inputs[start : start + rows]), sequence.long
        )

    def _reserve(self, sequence: Generation, in_turn: bool = True) -> bool:
        """Give it pages for all of its inputs, unless it has to wait for them."""
        if (long := len(sequence.inputs) > self._decoder.long_after) != sequence.long:
            self._release(sequence)
            sequence.long = long
        if not (missing := pages_for(len(sequence.inputs)) - len(sequence.pages)):
            return True
        sequence.waiting, starts = True, not sequence.pages
        behind = any(other.waiting and other.rank < sequence.rank for other in self._open)
        if starts and in_turn and behind:
            return False
        keys = sequence.keys[: len(sequence.inputs) - 1] if starts else ()
        known = [self._pool.share(page) for page in known_pages(self._roots[long], keys)]
        if not self._make_room(missing - len(known), sequence):
            self._pool.release(known)
            return False
        similar, shared = closest_child(
            known[-1] if known else self._roots[long], keys[PAGE * len(known) :][:PAGE]
        )
        sequence.pages += known
        sequence.pages.extend(self._pool.take() for _ in range(missing - len(known)))
        if shared:
            sequence.pages[len(known)].memory[:] = similar.memory
        sequence.cache.set_pages([page.memory for page in sequence.pages])
        if starts:
            sequence.published, sequence.cache.length = len(known), PAGE * len(known) + shared
        sequence.waiting = False
        return True

    def _make_room(self, pages: int, sequence: Generation) -> bool:
        """Preempt the last of the sequences after this one, but none in vain."""
        if pages <= self._pool.available:
            return True
        later = sorted((s for s in self._open if s.rank > sequence.rank), key=lambda s: s.rank)
        users: dict[Page, int] = defaultdict(int)
        for page in (page for other in later for page in other.pages):
            users[page] += 1
        if pages > self._pool.available + sum(page.users == n for page, n in users.items()):
            return False
        while pages > self._pool.available:
            self._release(later.pop())
        return True

    def _publish(self, sequence: Generation, whole: bool = True) -> None:
        """Let others find the pages that it has filled, or if not `whole`, has written to."""
        named = min(sequence.cache.length, len(sequence.keys))
        for i in range(sequence.published, named // PAGE if whole else pages_for(named)):
            parent = sequence.pages[i - 1] if i else self._roots[sequence.long]
            keys = tuple(sequence.keys[i * PAGE : min(named, (i + 1) * PAGE)])
            own, sequence.published = sequence.pages[i], i + 1
            sequence.pages[i] = self._pool.publish(own, parent, keys)
            if sequence.pages[i] is not own:
                sequence.cache.set_pages([page.memory for page in sequence.pages])

    def _release(self, sequence: Generation) -> None:
        self._publish(sequence, whole=False)
        self._pool.release(sequence.pages)
        sequence.pages, sequence.published = [], 0
        sequence.cache = self._decoder.new_cache(0)


def _share_rows(ready: Sequence[Generation], alone: bool) -> dict[Generation, int]:
    """A row for each that decodes. The shortest prompts go first, but the oldest always moves."""
    rows = {sequence: 1 for sequence in ready if sequence.unread == 1}
    if prompts := [sequence for sequence in ready if sequence.unread > 1]:
        yields = rows or not alone or prompts[0].rank[0] == -Priority.BACKGROUND
        left = _PROMPT_ROWS_BESIDE_OTHERS if yields else _PROMPT_ROWS
        rows[prompts[0]] = min(prompts[0].unread, left // 2)
        left -= rows[prompts[0]]
        for sequence in sorted(prompts, key=lambda s: s.unread):
            if added := min(left, sequence.unread - rows.get(sequence, 0)):
                rows[sequence], left = rows.get(sequence, 0) + added, left - added
    return rows


@dataclass(frozen=True, eq=False)
class _Advance(Work):
    scheduler: Scheduler
    sequence: Generation

    @property
    def kind(self) -> object:
        return self.scheduler

    def do(self, batch: Sequence[Self]) -> Sequence[object]:
        return self.scheduler.advance([work.sequence for work in batch])
