"""One reply: made, sent at the pace at which it is played, and remembered as far as it was."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import TypeAlias

from corestage.conversation.history import Entry, History
from corestage.conversation.playback import Playback
from corestage.conversation.prepared import PreparedReply
from corestage.conversation.settings import Settings
from corestage.records.events import Ending, Event, ReplyEnded, ReplyStarted
from corestage.wire.tasks import first_of, happens_within
from corestage_stages import (
    Audio,
    CorestageError,
    Finish,
    Item,
    Message,
    Notice,
    Reasoning,
    Text,
    ToolCall,
)
from corestage_stages.items import whole_calls

_AHEAD = 3.0  # seconds of a reply that are sent before they are due. More would be wasted if cut
_WAIT_FOR_PLAYED = 0.5  # seconds
_Send: TypeAlias = Callable[[Item | Event], Awaitable[None]]


class Reply:
    def __init__(
        self, turn: int, settings: Settings, context: History, record: History, asked: bool
    ) -> None:
        """It answers `context` and is added to `record`, which are usually the same."""
        self.settings, self.context, self.record = settings, context, record
        self.asked = asked
        """The client asked for it, and it does not just follow a question."""
        self.playback = Playback()
        self.words = Entry(Message("assistant", ""), spoken=settings.spoken, turn=turn)
        self.words.playback = self.playback if settings.spoken else None
        self.calls: list[Entry] = []
        self.finish = Finish("stop")
        """The chat stage's."""
        self.failure: CorestageError | None = None
        self.firsts: dict[str, float] = {}
        """When each stage first gave something."""
        self.started = False
        self.stopped: Ending | None = None
        self.over = asyncio.Event()
        """Nothing more of it will be sent."""
        self._stop, self._told_played = asyncio.Event(), asyncio.Event()
        self._after: Entry | None = None  # in `record`

    @property
    def playing(self) -> bool:
        underway = not self.over.is_set() or self.playback.ahead > 0
        return bool(self.playback.sent) and underway and not self.stopped

    def stop(self, reason: Ending) -> None:
        self.stopped = self.stopped or reason
        self.playback.stop()
        self._stop.set()

    def truncate(self, seconds: float) -> None:
        self.playback.played = seconds
        self._told_played.set()
        self.stop("cancelled")

    async def make(self, prepared: PreparedReply, send: _Send, closing: asyncio.Event) -> None:
        """Once the conversation is `closing`, nothing waits for playback."""
        self.started, self._after = True, self.record.last
        prompt = self.context.prompt(self.settings.system)
        await send(ReplyStarted())
        try:
            if not self.stopped:
                emit = partial(self._emit, send, closing)
                await first_of(prepared.run(self.settings.reply, prompt, emit), self._stop.wait())
        except CorestageError as error:
            self.failure = error
        ending = self.stopped or ("failed" if self.failure else None)
        self.playback.whole = not ending
        await send(ReplyEnded(ending or self.finish.reason))

    async def until_heard(self, closing: asyncio.Event) -> None:
        """Until it has been played, or has been stopped and the player has said where."""
        if not self.failure:
            await first_of(happens_within(closing, self.playback.ahead), self._stop.wait())
        if self.stopped and self.playback.sent:
            await happens_within(self._told_played, _WAIT_FOR_PLAYED)

    async def _emit(self, send: _Send, closing: asyncio.Event, item: Item, stage: str) -> None:
        self.firsts.setdefault(stage, time.monotonic())
        if isinstance(item, Audio) and (early := self.playback.ahead - _AHEAD) > 0:
            await happens_within(closing, early)
        if self.stopped:
            return
        match item:
            case Text(text=""):
                return
            case Text():
                self._add_text(item.text)
            case ToolCall():
                self._add_call(item)
            case Audio():
                self.playback.add(item)
            case Finish() if stage == self.settings.reply.hops[0].stage.name:
                self.finish = item
                self.context.measured(item.input_tokens)
            case Finish(reason="length"):
                self.finish = replace(self.finish, reason="length")
        if isinstance(item, Text | ToolCall | Reasoning | Audio | Finish | Notice):
            await send(item)

    def _add_text(self, text: str) -> None:
        if not self.playback.text:
            self._remember(self.words)
        self.playback.text += text
        self.words.message = Message("assistant", self.playback.text)

    def _add_call(self, piece: ToolCall) -> None:
        if not (self.calls and self.calls[-1].message.tool_calls[0].more):
            self.calls.append(Entry(Message("assistant", "")))
            self._remember(self.calls[-1])
        entry = self.calls[-1]
        entry.message = Message("assistant", "", whole_calls([*entry.message.tool_calls, piece]))

    def _remember(self, entry: Entry) -> None:
        """Straight after what it answers, though more may have been said since."""
        self.record.insert(entry, self._after)
        self._after = entry
