"""Write a decoding loop for one request, and have it batched with the others.

A session is a plain generator. It yields a `Pass` to run a decoder, an item to output it, and a
`State` to end its step. The passes that a step's sessions ask for share one read of the weights.
"""

from abc import abstractmethod
from collections.abc import Generator, Hashable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, TypeAlias, TypeVar

from corestage_runtime.cache_budget import CacheBudget
from corestage_runtime.decoder import Cache, Decoder
from corestage_runtime.matrices import Matrix
from corestage_runtime.network import Array
from corestage_stages import Context, Inbox, Item, Request, Session, Stage, State, Step

_PREFILL_ROWS = 64  # per step, so that a long prompt holds up the others only briefly


@dataclass(frozen=True, eq=False)
class Pass:
    """Answered with the final state and the logits of the last of `rows`."""

    decoder: Decoder
    head: Matrix
    cache: Cache
    rows: Array


T = TypeVar("T")
Script: TypeAlias = Generator[Pass | Item | State, Any, T]


def next_input(inputs: Inbox) -> Script[Any]:
    """The next item, or None at the end of the input."""
    while (item := inputs.take()) is None and not inputs.ended:
        yield State.WAITING
    return item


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


@dataclass(eq=False)
class _ScriptSession(Session):
    script: Script[None]
    outputs: list[Item] = field(default_factory=list)

    def resume(self, answer: object) -> Pass | Step:
        try:
            while not isinstance(event := self.script.send(answer), Pass | State):
                self.outputs.append(event)
                answer = None
        except StopIteration:
            event = State.DONE
        except Exception as error:
            return Step(self.outputs, error=error)
        if isinstance(event, Pass):
            return event
        outputs, self.outputs = self.outputs, []
        return Step(outputs, event)

    def close(self) -> None:
        self.script.close()


class LockstepStage(Stage[_ScriptSession]):
    max_batch = 8

    @abstractmethod
    def run(self, request: Request, context: Context) -> Script[None]: ...

    def open(self, request: Request, context: Context) -> _ScriptSession:
        return _ScriptSession(self.run(request, context))

    def step(self, sessions: Sequence[_ScriptSession]) -> list[Step]:
        events = {session: session.resume(None) for session in sessions}
        while asking := {s: event for s, event in events.items() if isinstance(event, Pass)}:
            first = next(iter(asking.values()))
            batch = {s: asked for s, asked in asking.items() if asked.head is first.head}
            states, logits = first.decoder.step(
                [(p.cache, p.rows) for p in batch.values()], first.head
            )
            ends = accumulate(len(asked.rows) for asked in batch.values())
            for session, end, own in zip(batch, ends, logits, strict=True):
                events[session] = session.resume((states[end - 1], own))
        return [event for event in events.values() if isinstance(event, Step)]
