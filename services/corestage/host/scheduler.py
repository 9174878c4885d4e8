"""Chooses which sessions step next. It runs on the compute thread, beside the event loop."""

import asyncio
import logging
import time
from collections.abc import AsyncIterable, Awaitable, Callable, Sequence
from concurrent.futures import Executor, Future
from queue import Empty, SimpleQueue
from typing import Any, NoReturn, TypeVar

from corestage.host.load import Load
from corestage.host.request_state import LEAD, RequestState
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
        right_of_way: RightOfWay | None = None,
    ) -> None:
        """A stage `speaks` if someone may be listening to its output as it comes."""
        self._stage, self._compute, self._step_timeout = stage, compute, step_timeout
        self._speaks, self._right_of_way = speaks, right_of_way or RightOfWay(None)
        self.load = Load(speaks)
        self._requests: list[RequestState] = []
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
        req = RequestState(request, context, self._wake)
        self._calls.put(lambda: self._requests.append(req))
        async with in_background(_feed(req, inputs)):
            try:
                while True:
                    step = await req.next_step()
                    await send(step.outputs, req.busy)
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
                self._take_call(timeout=self._right_of_way.release_if_due())

    def _take_call(self, timeout: float | None = None) -> None:
        try:
            call = self._calls.get(timeout=timeout)
        except Empty:
            return
        if call:
            call()

    def _advance(self) -> bool:
        """Close, open or step something. False when there is nothing to do."""
        for req in self._requests:
            if req.state is State.DONE or req.context.abandoned:
                self._close(req)
                return True
        if not (ready := [req for req in self._requests if req.runnable]):
            return False
        ready.sort(key=lambda req: req.rank)
        top = [req for req in ready if req.context.priority == ready[0].context.priority]
        batch = top[: self._stage.max_batch]
        if any(req.backlogged for req in batch):
            return False  # the loop will wake us as it takes a step
        for req in batch:
            if req.session is None:
                self._open(req)
                return True
        urgency = self._urgency(batch[0])
        if not self._right_of_way.gave_way(urgency):
            self._right_of_way.claim(urgency)
            self._step(batch)
            self._right_of_way.stepped()
        return True

    def _urgency(self, req: RequestState) -> Urgency:
        if req.context.priority is Priority.BACKGROUND:
            return Urgency.BACKGROUND
        running_dry = self._speaks and req.due < time.monotonic() + LEAD
        live = req.context.priority is Priority.LIVE
        if live and self._speaks and not req.playing:
            return Urgency.FIRST_SOUND
        return Urgency.URGENT if running_dry or live else Urgency.NORMAL

    def _open(self, req: RequestState) -> None:
        opened = self._attempt(lambda: self._stage.open(req.request, req.context))
        if isinstance(opened, Exception):
            req.record(Step(error=opened))
        else:
            req.session = opened

    def _step(self, batch: Sequence[RequestState]) -> None:
        def step() -> list[Step]:
            steps = list(self._stage.step([req.session for req in batch]))
            if len(steps) != len(batch) or not all(isinstance(step, Step) for step in steps):
                raise TypeError("step() must give one Step for each session")
            return steps

        heard, began = sum(req.deliver() for req in batch), time.monotonic()
        result = self._attempt(step)
        seconds = time.monotonic() - began
        steps = [Step(error=result)] * len(batch) if isinstance(result, Exception) else result
        if self._speaks:
            self.load.add(seconds, sum(seconds_in(*step.outputs) for step in steps))
        elif batch[0].context.priority is Priority.LIVE:
            self.load.add(seconds, heard)
        for req, outcome in zip(batch, steps, strict=True):
            req.busy += seconds / len(batch)
            if not req.context.abandoned:  # or it may have returned early, with a short result
                req.record(outcome)
        if any(req.state is not State.BLOCKED for req in batch):
            self._unblock()

    def _unblock(self) -> None:
        for req in self._requests:
            if req.state is State.BLOCKED:
                req.state = State.RUNNING

    def _close(self, req: RequestState) -> None:
        self._requests.remove(req)
        if req.state is not State.DONE and not req.context.cancelled:
            req.record(Step(error=DeadlineExceeded("the deadline passed")))
        if req.session is not None and (error := self._attempt(req.session.close)):
            log.error("a session failed to close", exc_info=error)
        self._unblock()

    def _attempt(self, work: Callable[[], T]) -> T | Exception:
        """Run plugin code under the watchdog. Its failures are values."""
        self._busy_since = time.monotonic()
        try:
            return work()
        except Exception as error:
            return error
        except asyncio.CancelledError:  # from a loop of its own. Ours would take it for an order
            return CorestageError("the plugin's work was cancelled")
        finally:
            self._busy_since = None


async def _feed(req: RequestState, inputs: AsyncIterable[Item]) -> None:
    try:
        async for item in inputs:
            await req.put(item)
        await req.put(None)
    except Exception as error:
        req.report(Step(error=error))
