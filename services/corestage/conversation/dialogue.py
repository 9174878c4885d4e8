"""A conversation from its first sound to its last: listen, and start and interrupt the turns."""

import asyncio
import time
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterable
from contextlib import aclosing
from dataclasses import replace
from functools import partial

from corestage.conversation.history import History
from corestage.conversation.turn import Parties, Turn
from corestage.conversation.voice import RATE, Began, Cue, Ended, Stretch, TurnDetector
from corestage.orchestrator import audio_in
from corestage.orchestrator.chain import Chain, Hop
from corestage.records.events import Event, Played, SpeechStarted
from corestage.wire.tasks import stop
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
    ears = replace(chain, hops=[listener], priority=Priority.LIVE)
    mouth = replace(ears, hops=[writer, Hop(speaker.link, early), *rest])
    with listener.link.wanted(), writer.link.wanted():
        [_ async for _ in ears.outputs([])]  # a wrong option fails the call, and not each turn
        await writer.link.until_ready()
        history = History(_room(listener, writer))
        await _Dialogue(Parties(ears, mouth, history, send, asyncio.Event())).run(inputs, silence)


def _room(listener: Hop, writer: Hop) -> int:
    """In tokens. Half of the context is left for the system prompt, the reply and misjudgement."""
    asked = listener.request.integer("history_tokens", _HISTORY_TOKENS, 1, 10**7)
    return min(asked, writer.link.info.description.context_tokens // 2 or asked)


class _Dialogue:
    def __init__(self, parties: Parties) -> None:
        self._parties = parties
        self._turn = self._previous = Turn(0, parties)
        self._answering: asyncio.Future[None] = asyncio.ensure_future(asyncio.sleep(0))

    async def run(self, inputs: AsyncIterable[Audio | Played], silence: float) -> None:
        detector = TurnDetector(silence)
        try:
            async with aclosing(audio_in.resampled(self._audio(inputs), RATE)) as heard:
                async for audio in heard:
                    assert isinstance(audio, Audio)
                    await self._follow(detector.feed(audio.samples))
            self._parties.closing.set()
            await self._follow(detector.flush())
            await self._answering
        finally:
            await stop(self._answering)
            await self._previous.close()
            await self._turn.close()

    async def _audio(self, inputs: AsyncIterable[Audio | Played]) -> AsyncIterator[Audio]:
        async for item in inputs:
            if isinstance(item, Audio):
                yield item
            elif item.turn == self._previous.number:
                self._previous.played(item.seconds)

    async def _follow(self, cues: Iterable[Cue]) -> None:
        for cue in cues:
            match cue:
                case Began():
                    self._turn.interrupt()
                    self._previous, self._turn = (
                        self._turn,
                        Turn(self._turn.number + 1, self._parties),
                    )
                    await self._parties.send(SpeechStarted(), self._turn.number)
                case Stretch():
                    await self._turn.hear(cue)
                case Ended():
                    ended = time.monotonic()
                    await self._answering  # the turn before, whose words the history needs first
                    self._answering = asyncio.create_task(self._turn.answer(ended, cue.silence))
