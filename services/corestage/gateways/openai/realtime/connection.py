"""One WebSocket, from its handshake to its end."""

from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

from starlette.websockets import WebSocket, WebSocketDisconnect

from corestage.conversation.dialogue import Happening, HungUp, open_dialogue
from corestage.conversation.turn import Turn
from corestage.gateways.openai.realtime import shapes
from corestage.gateways.openai.realtime.audio import Decoder
from corestage.gateways.openai.realtime.outbox import Outbox, described_error, new_id
from corestage.gateways.openai.realtime.session import Session
from corestage.gateways.openai.realtime.translator import Translator
from corestage.orchestrator.catalogue import Catalogue
from corestage.orchestrator.chain import Chain
from corestage.wire.tasks import in_background
from corestage_stages import Audio, CorestageError

_SUBPROTOCOL = "realtime"  # which a browser offers beside its key
_CANNOT_GO_ON = 1011  # a WebSocket's closing code


@dataclass(frozen=True)
class _Malformed:
    error: CorestageError
    event_id: str | None


_Received: TypeAlias = Audio | shapes.ClientEvent | _Malformed


async def realtime(catalogue: Catalogue, socket: WebSocket) -> None:
    """An event that is refused gets an `error`, and the session goes on."""
    session = Session(catalogue, new_id("sess"), _first_choices(catalogue, socket))
    chain, outbox = session.chain(), Outbox(socket)
    translator = Translator(session, outbox)
    await socket.accept(_SUBPROTOCOL if _SUBPROTOCOL in socket.scope["subprotocols"] else None)
    with suppress(WebSocketDisconnect):
        try:
            async with in_background(outbox.deliver()):
                work = partial(_converse, chain, translator, outbox)
                await chain.serve(work, _received(socket, translator), outbox.emptied)
        except WebSocketDisconnect:
            raise
        except Exception as error:
            last = {"type": "error", "event_id": new_id("event"), "error": described_error(error)}
            await socket.send_json(last)
            await socket.close(_CANNOT_GO_ON)


def _first_choices(catalogue: Catalogue, socket: WebSocket) -> shapes.SessionChoices:
    """A server that cannot converse can still transcribe."""
    model = socket.query_params.get("model", "")
    choices: dict[str, Any] = {"type": "realtime", "model": model}
    if socket.query_params.get("intent") == "transcription" or not catalogue.models(["talk"]):
        choices = {"type": "transcription", "audio": {"input": {"transcription": {"model": model}}}}
    return shapes.validated(shapes.SessionChoices, choices)


async def _received(socket: WebSocket, translator: Translator) -> AsyncIterator[_Received]:
    """Appended audio is decoded here, so that it counts towards the limits."""
    decoder = Decoder()
    while (message := await socket.receive())["type"] == "websocket.receive":
        body: dict[str, Any] = {}
        received: _Received
        try:
            body = shapes.read_object(message.get("bytes") or (message.get("text") or "").encode())
            received = event = shapes.client_event(body)
            if isinstance(event, shapes.Append):
                encoding = translator.session.choices.audio.input.format.type
                received = decoder.decode(event.audio, encoding)
        except CorestageError as error:
            event_id = body.get("event_id")
            received = _Malformed(error, event_id if isinstance(event_id, str) else None)
        yield received
    raise HungUp


async def _converse(
    chain: Chain,
    translator: Translator,
    outbox: Outbox,
    inputs: AsyncIterable[_Received],
    delivered: Callable[[], Awaitable[None]],
) -> None:
    async def send(event: Happening, turn: Turn) -> None:
        translator.tell(event, turn)
        await delivered()

    async with open_dialogue(chain, send) as dialogue:
        translator.begin(dialogue)
        async for received in inputs:
            if isinstance(received, Audio):
                await dialogue.hear(received)
                continue
            try:
                if isinstance(received, _Malformed):
                    raise received.error
                await translator.obey(received)
            except CorestageError as error:
                outbox.post("error", error=described_error(error) | {"event_id": received.event_id})
            await delivered()
