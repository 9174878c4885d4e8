"""Chooses which sessions step next. Its state lives on the event loop; steps run on one thread."""

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterable, Awaitable, Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from typing import Any, TypeVar

from corestage.host.right_of_way import RightOfWay, Urgency
from corestage.records.durations import seconds_in
from corestage.wire.tasks import stop
from corestage_stages import (
    Context,
    CorestageError,
    DeadlineExceeded,
    Item,
    Priority,
    Request,
    Session,
    Stage,
    State,
    Step,
)

log = logging.getLogger(__name__)
T = TypeVar("T")

_ARRIVALS = 2  # inputs held for a session beyond those in its inbox
_UNSENT = 2  # steps whose output may wait to be sent before the session pauses
_LEAD = 1.0  # seconds of speech that a listener should have in hand
_REMEMBERED = 60.0  # seconds of audio over which the load is averaged


@dataclass(eq=False)
class _Job:
    request: Request
    context: Context
    session: Session | None = None
    state: State = State.RUNNING
    arrivals: asyncio.Queue[Item | None] = field(default_factory=lambda: asyncio.Queue(_ARRIVALS))
    results: asyncio.Queue[Step] = field(default_factory=asyncio.Queue)
    due: float = field(default_factory=time.monotonic)
    """When its listener will run dry, or for other work, when it last stepped."""
    playing: bool = False
    busy: float = 0
    """Its share of the seconds that its steps took."""

    @property
    def rank(self) -> tuple[int, float]:
        """Lowest first. A stream that is about to run dry goes before one that has not begun."""
        return -self.context.priority, self.due - _LEAD * self.playing

    @property
    def runnable(self) -> bool:
        has_work = self.state is State.RUNNING or (
            self.state is State.WAITING and not self.arrivals.empty()
        )
        return has_work and self.results.qsize() < _UNSENT

    def deliver(self) -> float:
        """Gives the seconds of audio that it delivered."""
        inbox, seconds = self.context.inputs, 0.0
        while not self.arrivals.empty() and (len(inbox) < _ARRIVALS or self.state is State.WAITING):
            if (item := self.arrivals.get_nowait()) is None:
                inbox.ended = True
            else:
                inbox.put(item)
            seconds += seconds_in(item)
        return seconds

    def record(self, step: Step) -> None:
        if step.state is State.WAITING and self.context.inputs.ended and not step.error:
            step = Step(error=CorestageError("the session waits for input after its end"))
        self.state = State.DONE if step.error else step.state
        spoken = seconds_in(*step.outputs)
        self.due = max(self.due, time.monotonic()) + spoken
        self.playing |= spoken > 0
        if step.outputs or self.state is State.DONE:
            self.results.put_nowait(step)


class Scheduler:
    def __init__(
        self,
        stage: Stage[Any],
        compute: Executor,
        step_timeout: float,
        speaks: bool = False,
        way: RightOfWay | None = None,
    ) -> None:
        """A stage `speaks` if someone may be listening to its output as it comes."""
        self._stage, self._compute, self._step_timeout = stage, compute, step_timeout
        self._speaks, self._way = speaks, way or RightOfWay(None)
        self._jobs: list[_Job] = []
        self._changed = asyncio.Event()
        self._busy = self._audio = 0.0  # seconds, of which the older count for less

    @property
    def load(self) -> float:
        """The share of the stage's time that a real-time stream takes. Zero when unknown."""
        return self._busy / self._audio if self._audio else 0.0

    async def serve(
        self,
        request: Request,
        context: Context,
        inputs: AsyncIterable[Item],
        send: Callable[[Item, float], Awaitable[None]],
    ) -> None:
        """Run one request to its end. While `send` waits, the session is not stepped.

        `send` is also told for how many seconds the stage has computed for the request.
        """
        job = _Job(request, context)
        self._jobs.append(job)
        feeding = asyncio.create_task(self._feed(job, inputs))
        try:
            while True:
                self._changed.set()
                step = await job.results.get()
                for item in step.outputs:
                    await send(item, job.busy)
                if step.error:
                    raise step.error
                if step.state is State.DONE:
                    return
        finally:
            context.cancelled = True
            self._changed.set()
            await stop(feeding)

    async def run(self) -> None:
        """Step sessions for ever. Raises only when the stage is stuck."""
        while True:
            self._changed.clear()
            if over := next(
                (j for j in self._jobs if j.state is State.DONE or j.context.abandoned), None
            ):
                await self._close(over)
            elif ready := [job for job in self._jobs if job.runnable]:
                ready.sort(key=lambda job: job.rank)
                top = [job for job in ready if job.context.priority == ready[0].context.priority]
                batch = top[: self._stage.max_batch]
                if unopened := next((job for job in batch if job.session is None), None):
                    await self._open(unopened)
                elif not await self._way.gave_way(urgency := self._urgency(batch[0])):
                    with self._way.claimed(urgency):
                        await self._step(batch)
            else:
                await self._changed.wait()

    def _urgency(self, job: _Job) -> Urgency:
        if job.context.priority is Priority.BACKGROUND:
            return Urgency.BACKGROUND
        running_dry = self._speaks and job.due < time.monotonic() + _LEAD
        live = job.context.priority is Priority.LIVE
        return Urgency.URGENT if running_dry or live else Urgency.NORMAL

    async def _feed(self, job: _Job, inputs: AsyncIterable[Item]) -> None:
        try:
            async for item in inputs:
                await job.arrivals.put(item)
                self._changed.set()
            await job.arrivals.put(None)
            self._changed.set()
        except Exception as error:
            job.results.put_nowait(Step(error=error))

    async def _open(self, job: _Job) -> None:
        opened = await self._attempt(lambda: self._stage.open(job.request, job.context))
        if isinstance(opened, Exception):
            job.record(Step(error=opened))
        else:
            job.session = opened

    async def _step(self, batch: Sequence[_Job]) -> None:
        def step() -> list[Step]:
            steps = list(self._stage.step([job.session for job in batch]))
            if len(steps) != len(batch) or not all(isinstance(step, Step) for step in steps):
                raise TypeError("step() must give one Step for each session")
            return steps

        heard, began = sum(job.deliver() for job in batch), time.monotonic()
        steps = await self._attempt(step)
        if self._speaks and not isinstance(steps, Exception):
            self._measure(began, sum(seconds_in(*step.outputs) for step in steps))
        elif batch[0].context.priority is Priority.LIVE:
            self._measure(began, heard)
        for i, job in enumerate(batch):
            job.busy += (time.monotonic() - began) / len(batch)
            if not job.context.abandoned:  # or it may have returned early, with a short result
                job.record(Step(error=steps) if isinstance(steps, Exception) else steps[i])
        if any(job.state is not State.BLOCKED for job in batch):
            self._unblock()

    def _measure(self, began: float, audio: float) -> None:
        kept = math.exp(-audio / _REMEMBERED)
        self._busy = kept * self._busy + time.monotonic() - began
        self._audio = kept * self._audio + audio

    def _unblock(self) -> None:
        for job in self._jobs:
            if job.state is State.BLOCKED:
                job.state = State.RUNNING

    async def _close(self, job: _Job) -> None:
        self._jobs.remove(job)
        if job.state is not State.DONE:
            job.record(Step(error=DeadlineExceeded("the deadline passed")))
        if job.session is not None and (error := await self._attempt(job.session.close)):
            log.error("a session failed to close", exc_info=error)
        self._unblock()

    async def _attempt(self, work: Callable[[], T]) -> T | Exception:
        """Run plugin code on the compute thread. Its failures are values; being stuck is fatal."""

        def guarded() -> T | Exception:
            try:
                return work()
            except Exception as error:
                return error

        try:
            async with asyncio.timeout(self._step_timeout):
                return await self.call(guarded)
        except TimeoutError:
            raise CorestageError(
                f"a step took more than step_timeout ({self._step_timeout:g} s)"
            ) from None

    async def call(self, work: Callable[[], T]) -> T:
        """Run `work` on the compute thread, between steps."""
        return await asyncio.wrap_future(self._compute.submit(work))
