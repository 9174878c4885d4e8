"""The words of one turn, recognised a stretch at a time while it is still being spoken."""

import asyncio
from contextlib import aclosing
from dataclasses import replace
from typing import TypeAlias

from corestage.orchestrator.chain import Chain
from corestage.transcripts.formats import joined
from corestage.wire.tasks import cancel_until_done
from corestage_stages import Audio, CorestageError, Segment

Words: TypeAlias = Segment | CorestageError
"""A failure is a value, as it ends only the turn."""

_NOTHING = Segment("", 0, 0)


class Transcript:
    def __init__(self, tasks: asyncio.TaskGroup) -> None:
        self._tasks = tasks
        self._closed: asyncio.Task[Words] | None = None
        self._open: asyncio.Task[Words] | None = None

    @property
    def words(self) -> asyncio.Task[Words]:
        """All that has been given to `hear`."""
        return self._open or self._closed or self._tasks.create_task(asyncio.sleep(0, _NOTHING))

    async def hear(self, transcribe: Chain, audio: Audio, start: float, closed: bool) -> None:
        """Start recognising. The next stretch includes and replaces one that is not `closed`."""
        if replaced := self._open:
            self.drop_open()
            await asyncio.wait([replaced])
        before = await self._closed if self._closed else _NOTHING
        task = self._tasks.create_task(_recognise(transcribe, audio, start, before))
        if closed:
            self._closed = task
        else:
            self._open = task

    def close(self) -> None:
        """The next stretch follows the last one after all."""
        self._closed, self._open = self._open or self._closed, None

    def drop_open(self) -> None:
        if self._open:
            cancel_until_done(self._open)
        self._open = None

    def drop(self) -> None:
        self.drop_open()
        if self._closed:
            cancel_until_done(self._closed)


def roughly(transcribe: Chain) -> Chain:
    """With one attempt, where the recogniser offers that: a word cut short always leaves doubt."""
    hops = [
        replace(
            hop, request=replace(hop.request, options={**hop.request.options, "fallback": "false"})
        )
        for hop in transcribe.hops
    ]
    return replace(transcribe, hops=hops)


async def _recognise(transcribe: Chain, audio: Audio, start: float, before: Words) -> Words:
    if isinstance(before, CorestageError):
        return before
    said = [before] if before.text else []
    try:
        async with aclosing(transcribe.outputs([audio])) as outputs:
            async for item in outputs:
                if isinstance(item, Segment) and item.text and not item.partial:
                    said.append(replace(item, start=start + item.start, end=start + item.end))
    except CorestageError as error:
        return error
    if not said:
        return _NOTHING
    text = joined(segment.text for segment in said)
    return Segment(text, said[0].start, said[-1].end, said[0].language)
