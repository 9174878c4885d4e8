"""A reply that is made during a pause, before it is known that the pause ends the question."""

import asyncio
from collections.abc import Sequence

from corestage.orchestrator.chain import Chain, Emit
from corestage.wire.tasks import cancel_until_done
from corestage_stages import Audio, CorestageError, Item

_MOST_HELD = 256  # items


class PreparedReply:
    def __init__(self, tasks: asyncio.TaskGroup) -> None:
        self._tasks = tasks
        self._draft: _Draft | None = None

    def prepare(self, chain: Chain, prompt: Sequence[Item]) -> None:
        """Run as far as the first audio, unheard."""
        self.drop()
        self._draft = _Draft(chain, prompt, self._tasks)

    def drop(self) -> None:
        if self._draft:
            cancel_until_done(self._draft.task)
        self._draft = None

    async def run(self, chain: Chain, prompt: Sequence[Item], emit: Emit) -> None:
        """`chain.run` with intermediate items. It goes on from the prepared reply, if that fits."""
        if (draft := self._draft) and draft.asked == (list(chain.hops), list(prompt)):
            self._draft = None
            await draft.release(emit)
        else:
            self.drop()
            await chain.run(prompt, emit, intermediate=True)


class _Draft:
    def __init__(self, chain: Chain, prompt: Sequence[Item], tasks: asyncio.TaskGroup) -> None:
        self.asked = list(chain.hops), list(prompt)
        self._held: list[tuple[Item, str]] = []
        self._onward: Emit | None = None
        self._released = asyncio.Event()
        self.task = tasks.create_task(self._make(chain, list(prompt)))

    async def release(self, emit: Emit) -> None:
        try:
            while self._held:
                await emit(*self._held.pop(0))
            self._onward = emit
            self._released.set()
            if error := await self.task:
                raise error
        finally:
            cancel_until_done(self.task)

    async def _make(self, chain: Chain, prompt: Sequence[Item]) -> CorestageError | None:
        """A failure counts only if the reply is wanted."""
        try:
            await chain.run(prompt, self._emit, intermediate=True)
        except CorestageError as error:
            return error
        return None

    async def _emit(self, item: Item, stage: str) -> None:
        if isinstance(item, Audio) or len(self._held) >= _MOST_HELD:
            await self._released.wait()
        if self._onward:
            await self._onward(item, stage)
        else:
            self._held.append((item, stage))
