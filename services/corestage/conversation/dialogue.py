"""A conversation from its first sound to its last: listen, and start and interrupt the turns."""

import asyncio
import time
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterable
from contextlib import aclosing
from dataclasses import replace
from functools import partial

from corestage.conversation.history import History
from corestage.conversation.turn import Conversation, Turn
from corestage.conversation.turn_detection import Began, Cue, Ended, Stretch, TurnDetector
from corestage.media.samples import Limiter
from corestage.orchestrator import audio_in
from corestage.orchestrator.chain import Chain, Hop
from corestage.records.events import Event, Played, SpeechStarted
from corestage.wire.tasks import task_group
from corestage_runtime.audio.segmenter import SAMPLE_RATE
from corestage_stages import Audio, Item, Priority

_SILENCE = 0.6  # seconds
_HISTORY_TOKENS = 4096  # a longer one slows every word
_Send = Callable[[Item | Event, int], Awaitable[None]]


async def converse(chain: Chain, inputs: AsyncIterable[Audio | Played], send: _Send) -> None:
    """`chain` listens, answers and speaks. `send` is given each event with its turn's number."""
    await chain.serve(partial(_converse, replace(chain, inner=True)), inputs, send)


async def _converse(chain: Chain, inputs: AsyncIterable[Audio | Played], send: _Send) -> None:
    listener, writer, speaker, *rest = chain.hops
    silence = listener.request.number("turn_silence", _SILENCE, 0.1, 10)
    early = replace(speaker.request, options={"first_clause": "true", **speaker.request.options})
    transcribe = replace(chain, hops=[listener], priority=Priority.LIVE)
    reply = replace(transcribe, hops=[writer, Hop(speaker.stage, early), *rest])
    with listener.stage.wanted(), writer.stage.wanted():
        [_ async for _ in transcribe.outputs([])]  # a wrong option fails the call, not each turn
        await writer.stage.until_ready()
        history = History(_room(listener, writer))
        async with task_group() as tasks:
            conversation = Conversation(transcribe, reply, history, send, asyncio.Event(), tasks)
            await _Dialogue(conversation).run(inputs, silence)


def _room(listener: Hop, writer: Hop) -> int:
    """In tokens. Half of the context is left for the system prompt, the reply and misjudgement."""
    asked = listener.request.integer("history_tokens", _HISTORY_TOKENS, 1, 10**7)
    return min(asked, writer.stage.info.description.context_tokens // 2 or asked)


class _Dialogue:
    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation
        self._turn = self._previous = Turn(0, conversation)
        self._answering: asyncio.Task[None] | None = None

    async def run(self, inputs: AsyncIterable[Audio | Played], silence: float) -> None:
        detector = TurnDetector(silence)
        async with aclosing(audio_in.resampled(self._audio(inputs), SAMPLE_RATE)) as heard:
            async for audio in heard:
                assert isinstance(audio, Audio)
                await self._follow(await asyncio.to_thread(detector.feed, audio.samples))
        self._conversation.closing.set()
        await self._follow(detector.flush())
        if self._answering:
            await self._answering

    async def _audio(self, inputs: AsyncIterable[Audio | Played]) -> AsyncIterator[Audio]:
        limiter = Limiter()
        async for item in inputs:
            if isinstance(item, Audio):
                yield Audio(limiter.limit(item.samples, item.sample_rate), item.sample_rate)
            elif item.turn == self._previous.number:
                self._previous.played(item.seconds)

    async def _follow(self, cues: Iterable[Cue]) -> None:
        for cue in cues:
            match cue:
                case Began():
                    self._turn.interrupt()
                    self._previous = self._turn
                    self._turn = Turn(self._previous.number + 1, self._conversation)
                    await self._conversation.send(SpeechStarted(), self._turn.number)
                case Stretch():
                    await self._turn.hear(cue)
                case Ended():
                    ended = time.monotonic()
                    if self._answering:  # the turn before, whose words the history needs first
                        await self._answering
                    answer = self._turn.answer(ended, cue.silence)
                    self._answering = self._conversation.tasks.create_task(answer)
