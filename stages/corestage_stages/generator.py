"""The simple way to write a stage: one generator per request."""

from abc import abstractmethod
from collections.abc import AsyncGenerator, Coroutine, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

from corestage_stages.items import Item
from corestage_stages.request import Context, Inbox, Request
from corestage_stages.stage import Session, Stage, State, Step

Steps: TypeAlias = AsyncGenerator[Item | None, None]
"""What `GeneratorStage.run` returns."""


class _GeneratorSession(Session):
    """Drives an async generator by hand, so that waiting for input costs no thread or loop."""

    def __init__(self, steps: Steps) -> None:
        self._steps = steps
        self._suspended: Coroutine[Any, Any, Item | None] | None = None

    def advance(self) -> Step:
        resume, self._suspended = self._suspended or self._steps.asend(None), None
        try:
            awaited = resume.send(None)
        except StopIteration as yielded:
            return Step(() if yielded.value is None else (yielded.value,))
        except StopAsyncIteration:
            return Step(state=State.DONE)
        except Exception as error:
            return Step(error=error)
        self._suspended = resume
        if not isinstance(awaited, Inbox):
            return Step(error=TypeError("a stage's generator may wait only for context.inputs"))
        return Step(state=State.WAITING)

    def close(self) -> None:
        with suppress(GeneratorExit, StopIteration, StopAsyncIteration):
            if self._suspended:
                self._suspended.throw(GeneratorExit())
            else:
                self._steps.aclose().send(None)


class GeneratorStage(Stage[_GeneratorSession]):
    """A stage whose sessions are generators. Their local variables are the session's state."""

    @abstractmethod
    def run(self, request: Request, context: Context) -> Steps:
        """Write as `async def`: read with `async for item in context.inputs`, and yield outputs.

        Each `yield` ends a step. Yield None during long work, so that others get their turn and
        cancellation takes effect. There is no event loop: call blocking code directly.
        """

    def open(self, request: Request, context: Context) -> _GeneratorSession:
        if not isinstance(steps := self.run(request, context), AsyncGenerator):
            raise TypeError(f"{type(self).__name__}.run must be an `async def` that yields")
        return _GeneratorSession(steps)

    def step(self, sessions: Sequence[_GeneratorSession]) -> Sequence[Step]:
        return [session.advance() for session in sessions]
