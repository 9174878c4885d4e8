"""A dialogue that is driven by the records of the `Talk` call."""

from collections.abc import AsyncIterable, Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import TypeAlias

from corestage.conversation.dialogue import Dialogue, Happening, open_dialogue
from corestage.conversation.history import Entry
from corestage.conversation.turn import Turn
from corestage.orchestrator.chain import Chain
from corestage.orchestrator.router import Router
from corestage.records.events import (
    Cancel,
    Changes,
    Clear,
    Commit,
    Event,
    Played,
    Respond,
    TalkInput,
    Update,
)
from corestage.wire.status import explain
from corestage_stages import Audio, CorestageError, InvalidRequest, Item, Message, Notice, Request

_Send: TypeAlias = Callable[[Item | Event, int], Awaitable[None]]


async def converse(
    router: Router, chain: Chain, request: Request, inputs: AsyncIterable[TalkInput], send: _Send
) -> None:
    """`chain` was made for `request`. `send` is given each event with its turn's number."""
    await chain.serve(_Talk(router, chain, request).run, inputs, send)


class _Talk:
    def __init__(self, router: Router, chain: Chain, request: Request) -> None:
        self._router, self._chain, self._request = router, chain, request

    async def run(self, inputs: AsyncIterable[TalkInput], send: _Send) -> None:
        async with open_dialogue(self._chain, partial(_pass_on, send)) as dialogue:
            async for given in inputs:
                if isinstance(given, Audio):
                    await dialogue.hear(given)
                    continue
                try:
                    await self._obey(dialogue, given)
                except CorestageError as error:
                    await send(Notice(f"{type(given).__name__} was refused: {explain(error)}"), 0)

    async def _obey(self, dialogue: Dialogue, given: TalkInput) -> None:
        match given:
            case Message():
                dialogue.history.check(given)
                dialogue.history.add(Entry(given))
            case Played():
                dialogue.truncate(given.turn, given.seconds)
            case Commit():
                if not await dialogue.commit():
                    raise InvalidRequest("there has been no audio since the last question")
            case Clear():
                await dialogue.clear()
            case Cancel():
                dialogue.stop("cancelled")
            case Respond():
                await dialogue.respond(self._chain_for(_changed(self._request, given)))
            case Update():
                request = _changed(self._request, given)
                await dialogue.configure(self._chain_for(request))
                self._request = request

    def _chain_for(self, request: Request) -> Chain:
        hops = self._router.chain("talk", request, pipeline=self._chain.pipeline).hops
        return replace(self._chain, hops=hops)


async def _pass_on(send: _Send, event: Happening, turn: Turn) -> None:
    if not isinstance(event, CorestageError):  # which the turn's report names
        await send(event, turn.number)


def _changed(request: Request, changes: Changes) -> Request:
    speed = request.speed if changes.speed is None else changes.speed
    if not 0.25 <= speed <= 4:
        raise InvalidRequest(f"speed must be from 0.25 to 4, not {speed:g}")
    options = {**request.options, **changes.options}
    return Request(
        voice=changes.voice or request.voice,
        speaker=changes.speaker or request.speaker,
        language=changes.language or request.language,
        speed=speed,
        seed=request.seed if changes.seed is None else changes.seed,
        options={key: str(value) for key, value in options.items() if value != ""},
    )
