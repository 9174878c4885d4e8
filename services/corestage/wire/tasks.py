"""The event loop, and task groups for calls, whose status is chosen by the type of one error."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Coroutine
from concurrent.futures import Future
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

T = TypeVar("T")

_CANCEL_AGAIN_SECONDS = 2.0


def cancel_until_done(task: asyncio.Task[Any]) -> None:
    """One cancellation is not enough: a task group that is raising an error drops it."""
    if task.cancel():
        task.get_loop().call_later(_CANCEL_AGAIN_SECONDS, cancel_until_done, task)


class _Group(asyncio.TaskGroup):
    def __init__(self) -> None:
        super().__init__()
        self.running: set[asyncio.Task[Any]] = set()

    def create_task(self, coro: Any, **options: Any) -> asyncio.Task[Any]:
        task = super().create_task(coro, **options)
        self.running.add(task)
        task.add_done_callback(self.running.discard)
        return task

    def cancel_all(self) -> None:
        for task in self.running:
            cancel_until_done(task)


@asynccontextmanager
async def task_group() -> AsyncIterator[_Group]:
    """A group that raises its first error as it is, and not in an `ExceptionGroup`."""
    first: BaseException | None = None
    try:
        async with _Group() as group:
            try:
                yield group
            except BaseException:
                group.cancel_all()
                raise
    except BaseExceptionGroup as errors:
        first = errors.exceptions[0]
    if first:
        raise first


@asynccontextmanager
async def in_background(*work: Coroutine[Any, Any, object]) -> AsyncIterator[None]:
    """Run `work` for the length of the block. If any of it fails, the block ends with its error."""
    async with task_group() as group:
        for coroutine in work:
            group.create_task(coroutine)
        yield
        group.cancel_all()


async def first_of(*work: Coroutine[Any, Any, T]) -> T:
    """The outcome of whichever ends first. The rest are cancelled."""
    async with task_group() as group:
        tasks: list[asyncio.Task[T]] = [group.create_task(coroutine) for coroutine in work]
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        group.cancel_all()
    return next(task for task in tasks if task in done).result()


async def happens_within(event: asyncio.Event, seconds: float | None) -> bool:
    """Unlike `asyncio.wait_for` on Python 3.11, it never loses a cancellation."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()


async def despite_cancellation(work: Coroutine[Any, Any, None]) -> None:
    """For cleaning up: a cancellation that comes meanwhile is raised once `work` has ended."""
    task, cancelled = asyncio.create_task(work), None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as cancellation:
            cancelled = cancellation
    task.result()
    if cancelled:
        raise cancelled


async def on_daemon_thread(work: Callable[[], T]) -> T:
    """Unlike `asyncio.to_thread`, it lets the process exit while `work` goes on."""
    outcome: Future[T] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(outcome)


def new_event_loop() -> asyncio.AbstractEventLoop:
    try:
        import uvloop
    except ImportError:  # a stage with a Python of its own need not have it
        return asyncio.new_event_loop()
    return uvloop.new_event_loop()
