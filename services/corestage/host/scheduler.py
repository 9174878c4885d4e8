"""Chooses which sessions step next. It runs on the compute thread, beside the event loop."""

import asyncio
import logging
import time
from collections.abc import AsyncIterable, Awaitable, Callable, Sequence
from concurrent.futures import Executor, Future
from queue import Empty, SimpleQueue
from typing import Any, NoReturn, TypeVar

from corestage.host.job import LEAD, Job
from corestage.host.load import Load
from corestage.host.right_of_way import RightOfWay, Urgency
from corestage.records.durations import seconds_in
from corestage.wire.tasks import in_background
from corestage_stages import (
    Context,
    CorestageError,
    DeadlineExceeded,
    Item,
    Priority,
    Request,
    Stage,
    State,
    Step,
)

log = logging.getLogger(__name__)
T = TypeVar("T")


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
        self.load = Load(speaks)
        self._jobs: list[Job] = []
        self._calls: SimpleQueue[Callable[[], object] | None] = SimpleQueue()  # None only wakes
        self._busy_since: float | None = None  # when the plugin was last called, until it returns
        self._stopped = False

    async def serve(
        self,
        request: Request,
        context: Context,
        inputs: AsyncIterable[Item],
        send: Callable[[Sequence[Item], float], Awaitable[None]],
    ) -> None:
        """Run one request to its end. While `send` waits, the session is not stepped.

        `send` is given all the outputs that are ready, and the seconds computed so far.
        """
        job = Job(request, context, self._wake)
        self._calls.put(lambda: self._jobs.append(job))
        async with in_background(_feed(job, inputs)):
            try:
                while True:
                    step = await job.next_step()
                    await send(step.outputs, job.busy)
                    if step.error:
                        raise step.error
                    if step.state is State.DONE:
                        return
            finally:
                context.cancelled = True
                self._wake()

    async def call(self, work: Callable[[], T]) -> T:
        """Run `work` on the compute thread, between steps."""
        outcome: Future[T | Exception] = Future()

        def run() -> None:
            if outcome.set_running_or_notify_cancel():
                outcome.set_result(self._attempt(work))

        self._calls.put(run)
        if isinstance(result := await asyncio.wrap_future(outcome), Exception):
            raise result
        return result

    async def run(self) -> None:
        """Step sessions until cancelled. Raises only when the stage is stuck."""
        try:
            async with in_background(self._watchdog()):
                await asyncio.wrap_future(self._compute.submit(self._step_until_stopped))
        finally:
            self._stopped = True
            self._wake()

    async def _watchdog(self) -> NoReturn:
        while True:
            since = self._busy_since
            taken = 0 if since is None else time.monotonic() - since
            if taken >= self._step_timeout:
                raise CorestageError(
                    f"a step took more than step_timeout ({self._step_timeout:g} s)"
                )
            await asyncio.sleep(self._step_timeout - taken)

    def _wake(self) -> None:
        self._calls.put(None)

    # The rest runs on the compute thread.

    def _step_until_stopped(self) -> None:
        while not self._stopped:
            while not self._calls.empty():
                self._take_call()
            if not (self._stopped or self._advance()):
                self._take_call(timeout=self._way.release_if_due())

    def _take_call(self, timeout: float | None = None) -> None:
        try:
            call = self._calls.get(timeout=timeout)
        except Empty:
            return
        if call:
            call()

    def _advance(self) -> bool:
        """Close, open or step something. False when there is nothing to do."""
        for job in self._jobs:
            if job.state is State.DONE or job.context.abandoned:
                self._close(job)
                return True
        if not (ready := [job for job in self._jobs if job.runnable]):
            return False
        ready.sort(key=lambda job: job.rank)
        top = [job for job in ready if job.context.priority == ready[0].context.priority]
        batch = top[: self._stage.max_batch]
        if any(job.backlogged for job in batch):
            return False  # the loop will wake us as it takes a step
        for job in batch:
            if job.session is None:
                self._open(job)
                return True
        urgency = self._urgency(batch[0])
        if not self._way.gave_way(urgency):
            self._way.claim(urgency)
            self._step(batch)
            self._way.stepped()
        return True

    def _urgency(self, job: Job) -> Urgency:
        if job.context.priority is Priority.BACKGROUND:
            return Urgency.BACKGROUND
        running_dry = self._speaks and job.due < time.monotonic() + LEAD
        live = job.context.priority is Priority.LIVE
        return Urgency.URGENT if running_dry or live else Urgency.NORMAL

    def _open(self, job: Job) -> None:
        opened = self._attempt(lambda: self._stage.open(job.request, job.context))
        if isinstance(opened, Exception):
            job.record(Step(error=opened))
        else:
            job.session = opened

    def _step(self, batch: Sequence[Job]) -> None:
        def step() -> list[Step]:
            steps = list(self._stage.step([job.session for job in batch]))
            if len(steps) != len(batch) or not all(isinstance(step, Step) for step in steps):
                raise TypeError("step() must give one Step for each session")
            return steps

        heard, began = sum(job.deliver() for job in batch), time.monotonic()
        result = self._attempt(step)
        seconds = time.monotonic() - began
        steps = [Step(error=result)] * len(batch) if isinstance(result, Exception) else result
        if self._speaks:
            self.load.add(seconds, sum(seconds_in(*step.outputs) for step in steps))
        elif batch[0].context.priority is Priority.LIVE:
            self.load.add(seconds, heard)
        for job, outcome in zip(batch, steps, strict=True):
            job.busy += seconds / len(batch)
            if not job.context.abandoned:  # or it may have returned early, with a short result
                job.record(outcome)
        if any(job.state is not State.BLOCKED for job in batch):
            self._unblock()

    def _unblock(self) -> None:
        for job in self._jobs:
            if job.state is State.BLOCKED:
                job.state = State.RUNNING

    def _close(self, job: Job) -> None:
        self._jobs.remove(job)
        if job.state is not State.DONE and not job.context.cancelled:
            job.record(Step(error=DeadlineExceeded("the deadline passed")))
        if job.session is not None and (error := self._attempt(job.session.close)):
            log.error("a session failed to close", exc_info=error)
        self._unblock()

    def _attempt(self, work: Callable[[], T]) -> T | Exception:
        """Run plugin code under the watchdog. Its failures are values."""
        self._busy_since = time.monotonic()
        try:
            return work()
        except Exception as error:
            return error
        finally:
            self._busy_since = None


async def _feed(job: Job, inputs: AsyncIterable[Item]) -> None:
    try:
        async for item in inputs:
            await job.put(item)
        await job.put(None)
    except Exception as error:
        job.report(Step(error=error))
