"""One question and its reply."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from dataclasses import dataclass, replace
from itertools import pairwise

from corestage.conversation.history import History
from corestage.conversation.playback import Playback
from corestage.conversation.turn_detection import Stretch
from corestage.orchestrator.chain import Chain
from corestage.records.events import Event, StageTime, TurnReport
from corestage.transcripts.formats import joined
from corestage.wire.status import explain
from corestage.wire.tasks import cancel_until_done, first_of, happens_within
from corestage_stages import Audio, CorestageError, Finish, Item, Notice, Segment, Text

_AHEAD = 3.0  # seconds of a reply that are sent before they are due. More would be wasted if cut
_WAIT_FOR_PLAYED = 0.5  # seconds


@dataclass(frozen=True)
class Conversation:
    """What the turns of a conversation share."""

    transcribe: Chain
    reply: Chain
    history: History
    send: Callable[[Item | Event, int], Awaitable[None]]
    closing: asyncio.Event
    """The user will say no more, so nothing need wait for playback."""
    tasks: asyncio.TaskGroup


class Turn:
    def __init__(self, number: int, conversation: Conversation) -> None:
        self.number, self._conversation = number, conversation
        self._stretches: list[asyncio.Task[list[Segment] | CorestageError]] = []
        self._last_is_open = False
        self._playback = Playback()
        self._interrupted = asyncio.Event()
        self._played: float | None = None  # seconds
        self._told_played = asyncio.Event()
        self._firsts: dict[str, float] = {}  # when each stage first gave something

    async def hear(self, stretch: Stretch) -> None:
        """Start recognising. If the user then says no more, the words are ready when needed."""
        if self._last_is_open:
            cancel_until_done(replaced := self._stretches.pop())
            await asyncio.wait([replaced])
        before = await self._stretches[-1] if self._stretches else []
        self._stretches.append(
            self._conversation.tasks.create_task(self._recognise(stretch, before))
        )
        self._last_is_open = not stretch.closed

    def interrupt(self) -> None:
        self._played = self._playback.sent - self._playback.ahead
        self._interrupted.set()

    def played(self, seconds: float) -> None:
        self._played = seconds
        self._told_played.set()

    async def answer(self, ended: float, silence: float) -> None:
        """The question was judged over at `ended`, on the monotonic clock."""
        history, question, error = self._conversation.history, "", ""
        try:
            if isinstance(said := await self._stretches[-1], CorestageError):
                raise said
            final = _as_one(said)
            self._firsts[self._conversation.transcribe.hops[0].stage.name] = time.monotonic()
            await self._send(final)
            history.add("user", question := final.text)
            if history.unanswered and not self._interrupted.is_set():
                await first_of(self._reply(), self._interrupted.wait())
        except CorestageError as failure:
            error = explain(failure)
        if (cut := self._interrupted.is_set()) and self._playback.sent:
            await happens_within(self._told_played, _WAIT_FOR_PLAYED)
        reply = self._playback.heard(self._playback.sent if self._played is None else self._played)
        history.add("assistant", reply)
        spans = pairwise([ended, *self._firsts.values()])
        times = tuple(StageTime(s, b - a) for s, (a, b) in zip(self._firsts, spans, strict=True))
        await self._send(TurnReport(question, reply, cut, silence, times, error))

    async def _recognise(
        self, stretch: Stretch, before: list[Segment] | CorestageError
    ) -> list[Segment] | CorestageError:
        """All that has been said in this turn. A failure ends only the turn."""
        if isinstance(before, CorestageError):
            return before
        said = list(before)
        try:
            async with aclosing(self._conversation.transcribe.outputs([stretch.audio])) as outputs:
                async for item in outputs:
                    if isinstance(item, Segment) and item.text and not item.partial:
                        start, end = (stretch.start + moment for moment in (item.start, item.end))
                        said.append(replace(item, start=start, end=end))
        except CorestageError as error:
            return error
        if said:
            await self._send(replace(_as_one(said), partial=True))
        return said

    async def _reply(self) -> None:
        conversation, playback = self._conversation, self._playback
        writer = conversation.reply.hops[0].stage.name

        async def emit(item: Item, stage: str) -> None:
            self._firsts.setdefault(stage, time.monotonic())
            if isinstance(item, Text):
                playback.text += item.text
            elif isinstance(item, Finish) and stage == writer:
                conversation.history.measured(item.input_tokens)
            elif isinstance(item, Audio):
                await self._wait_until_ahead(_AHEAD)
                playback.add(item)
            if isinstance(item, Text | Audio | Finish | Notice):
                await self._send(item)

        await conversation.reply.run(conversation.history.prompt(), emit, intermediate=True)
        playback.whole = True
        await self._wait_until_ahead(0)

    async def _wait_until_ahead(self, seconds: float) -> None:
        if (early := self._playback.ahead - seconds) > 0:
            await happens_within(self._conversation.closing, early)

    async def _send(self, event: Item | Event) -> None:
        await self._conversation.send(event, self.number)


def _as_one(segments: list[Segment]) -> Segment:
    if not segments:
        return Segment("", 0, 0)
    text = joined(segment.text for segment in segments)
    return Segment(text, segments[0].start, segments[-1].end, segments[0].language)
