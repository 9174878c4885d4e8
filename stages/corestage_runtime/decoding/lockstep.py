"""Write a decoding loop for one request, and have it batched with the others.

A session is a plain generator. It yields `Work` to have it done, an item to output it, and a
`State` to end its step. The work that a step's sessions ask for shares one read of the weights.
"""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, ClassVar, Self, TypeAlias, TypeVar

from corestage_stages import Context, Inbox, Item, Request, Session, Stage, State, Step


class Work(ABC):
    """What a script yields to have it done together with that of other scripts."""

    ends_step: ClassVar[bool] = False
    """The script gets its answer in its next step."""

    @property
    @abstractmethod
    def kind(self) -> object:
        """Work whose kind is the very same object is done together."""

    @abstractmethod
    def do(self, batch: Sequence[Self]) -> Sequence[object]:
        """An answer for each of `batch`, which is all of this one's kind."""


T = TypeVar("T")
Script: TypeAlias = Generator[Work | list[Work] | Item | State, Any, T]
"""A generator that yields an item to output it, a `State` to end its step, or `Work` to be sent
its answer. A list of work, all of one kind, is answered with a list."""


def side_by_side(scripts: Sequence[Script[T]]) -> Script[list[T]]:
    """Run several scripts in one session, and batch their work. Each runs alone up to its next."""
    results: dict[int, T] = {}
    answers: dict[int, object] = dict.fromkeys(range(len(scripts)))
    asked: dict[int, Work | list[Work]] = {}
    while True:
        for i, answer in answers.items():
            try:
                while not isinstance(event := scripts[i].send(answer), Work | list):
                    answer = yield event
                asked[i] = event
            except StopIteration as stop:
                results[i] = stop.value
        if not asked:
            return [results[i] for i in range(len(scripts))]
        kind = _gather(asked)[0].kind
        batch = {i: asked.pop(i) for i in list(asked) if _listed(asked[i])[0].kind is kind}
        answers = _hand_back(batch, (yield _gather(batch)))


def _gather(asked: Mapping[T, Work | list[Work]]) -> list[Work]:
    return [work for some in asked.values() for work in _listed(some)]


def _hand_back(asked: Mapping[T, Work | list[Work]], answers: Iterable[object]) -> dict[T, object]:
    left = iter(answers)
    return {
        key: list(islice(left, len(some))) if isinstance(some, list) else next(left)
        for key, some in asked.items()
    }


def _listed(some: Work | list[Work]) -> list[Work]:
    return some if isinstance(some, list) else [some]


def next_input(inputs: Inbox) -> Script[Any]:
    """The next item, or None at the end of the input."""
    while (item := inputs.take()) is None and not inputs.ended:
        yield State.WAITING
    return item


class Turns:
    """Has sessions do something one at a time, in the order in which they came."""

    def __init__(self) -> None:
        self.waiting: deque[object] = deque()

    def take(self, script: Script[T]) -> Script[T]:
        """Run `script` when its turn comes."""
        self.waiting.append(turn := object())
        try:
            while self.waiting[0] is not turn:
                yield State.BLOCKED
            return (yield from script)
        finally:
            self.waiting.remove(turn)


@dataclass(eq=False)
class _ScriptSession(Session):
    script: Script[None]
    outputs: list[Item] = field(default_factory=list)
    answer: object = None

    def resume(self) -> Work | list[Work] | Step:
        try:
            while True:
                answer, self.answer = self.answer, None
                if isinstance(event := self.script.send(answer), Work | list):
                    return event
                if isinstance(event, State):
                    return self.pause(event)
                self.outputs.append(event)
        except StopIteration:
            return self.pause(State.DONE)
        except Exception as error:
            return Step(self.outputs, error=error)

    def pause(self, state: State) -> Step:
        outputs, self.outputs = self.outputs, []
        return Step(outputs, state)

    def close(self) -> None:
        self.script.close()


class LockstepStage(Stage[_ScriptSession]):
    """A stage whose sessions are scripts. Those of one step share the `Work` that they yield."""

    max_batch = 8

    @abstractmethod
    def run(self, request: Request, context: Context) -> Script[None]:
        """Write as a plain generator, which reads with `next_input`."""

    def open(self, request: Request, context: Context) -> _ScriptSession:
        if not isinstance(script := self.run(request, context), Generator):
            raise TypeError(f"{type(self).__name__}.run must give a generator, and not be `async`")
        return _ScriptSession(script)

    def step(self, sessions: Sequence[_ScriptSession]) -> list[Step]:
        events = {session: session.resume() for session in sessions}
        while asking := {s: event for s, event in events.items() if not isinstance(event, Step)}:
            first = _gather(asking)[0]
            batch = {s: some for s, some in asking.items() if _listed(some)[0].kind is first.kind}
            for session, answer in _hand_back(batch, first.do(_gather(batch))).items():
                session.answer = answer
                events[session] = (
                    session.pause(State.RUNNING) if first.ends_step else session.resume()
                )
        return [event for event in events.values() if isinstance(event, Step)]
