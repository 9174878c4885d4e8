"""The event loop, and task groups for calls, whose status is chosen by the type of one error."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

T = TypeVar("T")


@asynccontextmanager
async def task_group() -> AsyncIterator[asyncio.TaskGroup]:
    """A group that raises its first error as it is, and not in an `ExceptionGroup`."""
    try:
        async with asyncio.TaskGroup() as group:
            yield group
    except BaseExceptionGroup as errors:
        first = errors.exceptions[0]
        raise first from first.__cause__


@asynccontextmanager
async def in_background(*work: Coroutine[Any, Any, object]) -> AsyncIterator[None]:
    """Run `work` for the length of the block. If any of it fails, the block ends with its error."""
    async with task_group() as group:
        tasks = [group.create_task(coroutine) for coroutine in work]
        yield
        for task in tasks:
            task.cancel()


async def first_of(*work: Coroutine[Any, Any, T]) -> T:
    """The outcome of whichever ends first. The rest are cancelled."""
    async with task_group() as group:
        tasks = [group.create_task(coroutine) for coroutine in work]
        done, pending = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in pending:
            task.cancel()
    return next(task for task in tasks if task in done).result()


async def happens_within(event: asyncio.Event, seconds: float | None) -> bool:
    """Unlike `asyncio.wait_for` on Python 3.11, it never loses a cancellation."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()


def new_event_loop() -> asyncio.AbstractEventLoop:
    try:
        import uvloop
    except ImportError:  # a stage with a Python of its own need not have it
        return asyncio.new_event_loop()
    return uvloop.new_event_loop()
