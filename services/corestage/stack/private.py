"""A stack of its own for a command that was given no server."""

import asyncio
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress

from corestage.deployment.blueprint import Blueprint
from corestage.stack.stack import Stack
from corestage.wire.tasks import new_event_loop


@contextmanager
def private_stack(blueprint: Blueprint) -> Iterator[Stack]:
    """Run a stack for the length of a block of ordinary code."""
    ready: Future[Stack] = Future()

    async def run() -> None:
        try:
            async with Stack.start(blueprint) as stack:
                await stack.wait_until_ready()
                ready.set_result(stack)
                await asyncio.Future()
        except Exception as error:
            ready.set_exception(error)

    def work() -> None:
        with suppress(asyncio.CancelledError):
            loop.run_until_complete(running)

    loop = new_event_loop()
    running = loop.create_task(run())
    # Stages die with the thread that started them, so this one lasts as long as the block.
    thread = threading.Thread(target=work, name="stack", daemon=True)
    thread.start()
    try:
        yield ready.result()
    finally:
        loop.call_soon_threadsafe(running.cancel)
        thread.join()
        loop.run_until_complete(loop.shutdown_asyncgens())
        loop.close()
