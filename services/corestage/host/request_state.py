"""One request in a stage, as the event loop and the compute thread share it."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace

from corestage.records.durations import seconds_in
from corestage_stages import (
    Audio,
    Context,
    CorestageError,
    Frames,
    Item,
    Request,
    Sentence,
    Session,
    Span,
    State,
    Step,
)

_ARRIVALS = 2  # inputs held for a session beyond those in its inbox
_UNSENT = 2  # steps whose output may wait to be sent before the session pauses
LEAD = 1.0  # seconds of speech that a listener should have in hand


class RequestState:
    """The loop calls `put` and `next_step`, and the compute thread all the rest.

    Each queue has one producer and one consumer, and so needs no lock. Waking the other thread is
    costly, so a consumer does it only when the queue may have been full.
    """

    def __init__(self, request: Request, context: Context, wake: Callable[[], None]) -> None:
        """`wake` rouses the compute thread."""
        self.request, self.context, self._wake = request, context, wake
        self._loop = asyncio.get_running_loop()
        self._arrivals: deque[Item | None] = deque()
        self._results: deque[Step] = deque()
        self._has_room, self._has_results = asyncio.Event(), asyncio.Event()
        self._sending = False  # the loop has a step in hand, and may be waiting for credit
        self.session: Session | None = None
        self.state = State.RUNNING
        self.due = time.monotonic()
        """When its listener will run dry, or for other work, when it last stepped."""
        self.playing = False
        """It has given some speech."""
        self._span = Span()  # of the text that it is taken to be speaking
        self.busy = 0.0
        """Its share of the seconds that its steps took."""

    async def put(self, item: Item | None) -> None:
        """An input, or None for their end."""
        while len(self._arrivals) >= _ARRIVALS:
            self._has_room.clear()
            await self._has_room.wait()
        self._arrivals.append(item)
        self._wake()

    async def next_step(self) -> Step:
        """All the steps that are ready, as one."""
        self._sending = False
        while not self._results:
            self._has_results.clear()
            await self._has_results.wait()
        step, self._sending = self._results.popleft(), True
        if len(self._results) + 1 < _UNSENT:  # there was room all along, so it never paused
            return step
        while self._results and not step.error:
            later = self._results.popleft()
            step = replace(later, outputs=[*step.outputs, *later.outputs])
        self._wake()
        return step

    @property
    def rank(self) -> tuple[int, float]:
        """Lowest first. A stream that is about to run dry goes before one that has not begun."""
        return -self.context.priority, self.due - LEAD * self.playing

    @property
    def backlogged(self) -> bool:
        return len(self._results) >= _UNSENT

    @property
    def runnable(self) -> bool:
        """A backlog that the loop is about to take does not cost it its turn."""
        if self.backlogged and self._sending:
            return False
        return self.state is State.RUNNING or (self.state is State.WAITING and bool(self._arrivals))

    def deliver(self) -> float:
        """Move arrivals to the session's inbox. Gives the seconds of audio in them."""
        inbox, seconds, was_full = self.context.inputs, 0.0, False
        for _ in range(len(self._arrivals)):
            if len(inbox) >= _ARRIVALS and self.state is not State.WAITING:
                break
            if (item := self._arrivals.popleft()) is None:
                inbox.ended = True
            else:
                inbox.put(item)
                seconds += seconds_in(item)
            was_full |= len(self._arrivals) + 1 >= _ARRIVALS  # so `put` may be waiting
        if was_full:
            self._loop.call_soon_threadsafe(self._has_room.set)
        return seconds

    def record(self, step: Step) -> None:
        if step.state is State.WAITING and self.context.inputs.ended and not step.error:
            step = Step(error=CorestageError("the session waits for input after its end"))
        self.state = State.DONE if step.error else step.state
        spoken = seconds_in(*step.outputs)
        self.due = max(self.due, time.monotonic()) + spoken
        self.playing |= spoken > 0
        if step.outputs or self.state is State.DONE:
            self.report(replace(step, outputs=list(map(self._with_span, step.outputs))))

    def _with_span(self, item: Item) -> Item:
        """Sound that names no text is of what the session has read since its last such sound."""
        taken = self.context.inputs.taken
        if not isinstance(item, Audio | Frames) or item.span.end:
            return item
        if isinstance(taken, Sentence | Frames) and taken.span.end != self._span.end:
            self._span = Span(min(self._span.end, taken.span.start), taken.span.end)
        return replace(item, span=self._span) if self._span.end else item

    def report(self, step: Step) -> None:
        """Hand a step to the loop. Either thread may."""
        self._results.append(step)
        self._loop.call_soon_threadsafe(self._has_results.set)
