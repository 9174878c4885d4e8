"""A conversation from its first sound to its last: listen, and start and stop the replies."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import ExitStack, asynccontextmanager, suppress
from itertools import count
from typing import TypeAlias

from corestage.conversation.cues import Began, Cue, Ended, Paused, Resumed
from corestage.conversation.history import Entry, History
from corestage.conversation.listener import Listener
from corestage.conversation.prepared import PreparedReply
from corestage.conversation.reply import Reply
from corestage.conversation.settings import Settings
from corestage.conversation.transcript import Transcript, Words
from corestage.conversation.turn import Turn
from corestage.media.resampling import Resampler
from corestage.media.samples import Limiter
from corestage.orchestrator.chain import Chain
from corestage.records.events import Committed, Ending, Event, SpeechStarted
from corestage.server.stage import StageHandle
from corestage.wire.tasks import task_group
from corestage_runtime.audio.segmenter import SAMPLE_RATE
from corestage_stages import Audio, CorestageError, InvalidRequest, Item, Message, Samples

Happening: TypeAlias = Item | Event | CorestageError
"""The error is that of a question which could not be recognised."""
Send: TypeAlias = Callable[[Happening, Turn], Awaitable[None]]

_MOST_OPEN_TURNS = 16  # past which the input waits
_BRIEF = 1.0  # seconds of audio that take less time to resample than to hand to a thread


class HungUp(Exception):
    """The client has closed the conversation, and wants no more of it. That is no failure."""


@asynccontextmanager
async def open_dialogue(chain: Chain, send: Send) -> AsyncIterator["Dialogue"]:
    """Use it inside `chain.serve`. An error in the block stops all of its work."""
    with suppress(HungUp), ExitStack() as loaded:
        async with task_group() as tasks:
            dialogue = Dialogue(Settings.of(chain), send, tasks, loaded)
            await dialogue.configure(chain)
            yield dialogue
            await dialogue.close()


class Dialogue:
    """A method that raises `CorestageError` has changed nothing, and the dialogue can go on."""

    def __init__(
        self, settings: Settings, send: Send, tasks: asyncio.TaskGroup, loaded: ExitStack
    ) -> None:
        self.settings, self._send, self._tasks, self._loaded = settings, send, tasks, loaded
        self.history = History(settings.history_tokens)
        self._limiter, self._resampler = Limiter(), Resampler(SAMPLE_RATE)
        self._listener = Listener(
            settings.transcribe, settings.detection, tasks, self._follow, self._playing
        )
        self._prepared, self._closing = PreparedReply(tasks), asyncio.Event()
        self._numbers = count(1)
        self._configured = False
        self._committing = 0.0  # the seconds of audio that the client is ending a question with
        self._speaking: Turn | None = None
        self._open: dict[Turn, asyncio.Task[None]] = {}  # past speaking, and not yet reported
        self._kept: set[StageHandle] = set()

    @property
    def replies(self) -> list[Reply]:
        """Those that are waiting, being made or being played, oldest first."""
        return [turn.reply for turn in self._open if turn.reply]

    async def configure(self, chain: Chain) -> None:
        """`chain` listens, and may also answer and speak. Replies under way are not changed."""
        settings = Settings.of(chain)
        for i, stage in enumerate(hop.stage for hop in chain.hops):
            if stage not in self._kept:  # after a reload, they are not those that it began with
                self._kept.add(stage)
                self._loaded.enter_context(stage.wanted() if i < 2 else stage.held())
        if not self._configured or settings.transcribe.hops != self.settings.transcribe.hops:
            [_ async for _ in settings.transcribe.outputs([])]  # or each turn would fail
        self.history.room = await settings.room()
        self.settings, self._configured = settings, True
        self._listener.transcribe = settings.transcribe
        self._listener.detection = settings.detection
        self._prepared.drop()

    async def hear(self, audio: Audio) -> None:
        def prepare() -> Samples:
            samples = self._limiter.limit(audio.samples, audio.sample_rate)
            return self._resampler.feed(Audio(samples, audio.sample_rate))

        brief = audio.seconds <= _BRIEF
        await self._listener.feed(prepare() if brief else await asyncio.to_thread(prepare))
        await self._keep_up()

    async def commit(self) -> bool:
        """End the question, and leave it unanswered. False if there is no audio to make one of."""
        await self._listener.feed(self._resampler.flush())
        self._committing = self._listener.seconds
        committed = await self._listener.commit()
        self._committing = 0
        await self._keep_up()
        return committed

    async def clear(self) -> None:
        await self._listener.feed(self._resampler.flush())
        await self._listener.clear()
        self._prepared.drop()
        if turn := self._speaking:
            self._speaking = None
            self._start(turn)
        await self._keep_up()

    async def recognise(self, entry: Entry, recording: Audio) -> None:
        """Give a user's entry the words of a whole recording."""
        turn, transcript = Turn(next(self._numbers)), Transcript(self._tasks)
        turn.question, turn.end = entry, recording.seconds
        await transcript.hear(self.settings.transcribe, recording, 0, closed=True)
        self._start(turn, transcript.words)
        await self._keep_up()

    async def respond(
        self, chain: Chain, context: History | None = None, record: History | None = None
    ) -> Reply:
        """Reply to `context` and add that to `record`. Both are the history unless given."""
        settings = Settings.of(chain)
        if not settings.reply.hops:
            raise InvalidRequest("this conversation only listens")
        await self._keep_up()
        for reply in self.replies:
            if not (reply.asked or reply.started or record):  # which this one stands in for
                reply.stop("cancelled")
        turn = Turn(next(self._numbers))
        context, record = context or self.history, record or self.history
        turn.reply = Reply(turn.number, settings, context, record, asked=True)
        self._start(turn)
        return turn.reply

    def stop(self, reason: Ending) -> None:
        """All replies."""
        for reply in self.replies:
            reply.stop(reason)

    def truncate(self, turn: int, seconds: float) -> None:
        """That turn's reply was played for so long, and no further."""
        for reply in self.replies:
            if reply.words.turn == turn:
                reply.truncate(seconds)
        for entry in self.history.entries:
            if entry.turn == turn and entry.playback:
                entry.playback.played = seconds

    async def close(self) -> None:
        """The input has ended. The last question is still answered."""
        self._closing.set()
        await self._listener.feed(self._resampler.flush())
        await self._listener.flush()
        if self._open:
            await asyncio.wait(self._open.values())
        self._prepared.drop()

    def _playing(self) -> bool:
        return any(reply.playing for reply in self.replies)

    async def _keep_up(self) -> None:
        """Hold back a client that sends faster than it can be served."""
        for turn in self._unheard()[:-1]:
            await turn.heard.wait()
        while len(self._open) > _MOST_OPEN_TURNS:
            await asyncio.wait([next(iter(self._open.values()))])

    def _unheard(self) -> list[Turn]:
        return [turn for turn in self._open if not turn.heard.is_set()]

    async def _follow(self, cue: Cue) -> None:
        settings = self.settings
        match cue:
            case Began():
                self._speaking = turn = Turn(next(self._numbers), cue.start)
                if settings.interrupts:
                    self.stop("interrupted")
                await self._send(SpeechStarted(reply_goes_on=not settings.interrupts), turn)
            case Paused() if self._speaking:
                busy = self._unheard() or not all(r.over.is_set() for r in self.replies)
                if settings.answers and not busy:
                    prompt = self.history.prompt(settings.system, cue.words.text)
                    self._prepared.prepare(settings.reply, prompt)
                await self._send(cue.words, self._speaking)
            case Resumed():
                self._prepared.drop()
            case Ended():
                await self._end_question(cue)

    async def _end_question(self, cue: Ended) -> None:
        turn = self._speaking or Turn(next(self._numbers), cue.end - self._committing)
        turn.end, turn.silence, turn.since = cue.end, cue.silence, time.monotonic()
        self._speaking = None
        self.history.add(turn.question)
        if self.settings.answers and not self._committing:
            turn.reply = Reply(turn.number, self.settings, self.history, self.history, asked=False)
        self._start(turn, cue.words)
        await self._send(Committed(), turn)

    def _start(self, turn: Turn, words: Awaitable[Words] | None = None) -> None:
        if not words:
            turn.heard.set()
        self._open[turn] = self._tasks.create_task(self._take(turn, words, list(self._open)))

    async def _take(self, turn: Turn, words: Awaitable[Words] | None, earlier: list[Turn]) -> None:
        """Questions, replies and reports each keep their order."""
        if words:
            await self._transcribe(turn, await words, earlier)
        if reply := turn.reply:
            await self._answer(turn, reply, [other.reply for other in earlier if other.reply])
        if earlier and (report_before := self._open.get(earlier[-1])):
            await asyncio.wait([report_before])
        await self._send(turn.report(), turn)
        del self._open[turn]
        if not (self._open or self._speaking):
            self._prepared.drop()

    async def _transcribe(self, turn: Turn, words: Words, earlier: list[Turn]) -> None:
        for other in earlier:
            await other.heard.wait()
        if isinstance(words, CorestageError):
            turn.failure = words
        else:
            typed = turn.question.message.content
            turn.question.message = Message("user", f"{typed} {words.text}".strip())
            turn.firsts[self.settings.transcribe.hops[0].stage.name] = time.monotonic()
        await self._send(words, turn)
        turn.heard.set()

    async def _answer(self, turn: Turn, reply: Reply, earlier: list[Reply]) -> None:
        for other in earlier:
            await other.over.wait()
        while not reply.stopped and (unheard := self._unheard()):
            await unheard[-1].heard.wait()
        if reply.asked or (self.history.unanswered and not (reply.stopped or turn.failure)):
            if earlier:
                reply.playback.follow(max((r.playback for r in earlier), key=lambda p: p.ahead))
            await reply.make(self._prepared, lambda event: self._send(event, turn), self._closing)
        reply.over.set()
        await reply.until_heard(self._closing)
