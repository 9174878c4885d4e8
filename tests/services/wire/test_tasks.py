import asyncio
from contextlib import suppress
from unittest.mock import patch

import pytest

from corestage.wire import tasks


def test_a_failure_in_the_background_ends_the_block_as_itself():
    async def fail():
        raise KeyError("mine")

    async def run():
        async with tasks.in_background(fail()):
            await asyncio.Future()

    with pytest.raises(KeyError, match="mine"):
        asyncio.run(run())


def test_a_task_whose_own_group_drops_the_cancellation_still_ends():
    unwinding, dropped = asyncio.Event(), []

    async def slow_to_end():
        try:
            await asyncio.Future()
        finally:
            unwinding.set()
            await asyncio.sleep(0.01)

    async def work():
        with suppress(KeyError):
            async with tasks.in_background(slow_to_end()):
                await asyncio.sleep(0)
                raise KeyError
        dropped.append(True)
        await asyncio.Future()

    async def run():
        async with tasks.in_background(work()):
            await unwinding.wait()

    async def within_bounds():
        done, _ = await asyncio.wait([asyncio.create_task(run())], timeout=10)
        return bool(done)

    with patch.object(tasks, "_CANCEL_AGAIN_SECONDS", 0.3):
        assert asyncio.run(within_bounds())
    assert dropped


def test_cleaning_up_ends_before_a_cancellation_is_raised():
    async def run():
        began, may_end, ended = asyncio.Event(), asyncio.Event(), []

        async def clean_up():
            began.set()
            ended.append(await may_end.wait())

        task = asyncio.create_task(tasks.despite_cancellation(clean_up()))
        await began.wait()
        for _ in range(2):
            task.cancel()
            await asyncio.sleep(0)
        may_end.set()
        await asyncio.wait([task])
        assert (task.cancelled(), ended) == (True, [True])

    asyncio.run(run())
