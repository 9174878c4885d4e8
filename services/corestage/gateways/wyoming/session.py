"""One Wyoming connection: its requests, one after another."""

import asyncio
import io
import json
import logging
from collections.abc import AsyncIterator, Iterable
from contextlib import aclosing, suppress

from wyoming.asr import Transcribe, Transcript, TranscriptChunk, TranscriptStart, TranscriptStop
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.error import Error
from wyoming.event import Event, Eventable, async_write_event, write_event
from wyoming.handle import Handled, HandledChunk, HandledStart, HandledStop, NotHandled
from wyoming.ping import Ping, Pong
from wyoming.tts import (
    Synthesize,
    SynthesizeChunk,
    SynthesizeStart,
    SynthesizeStopped,
    SynthesizeVoice,
)

from corestage.gateways.connections import Connection
from corestage.gateways.wyoming.agent import Conversation, Conversations, reply
from corestage.gateways.wyoming.events import chunk_in_16_bits, parsed
from corestage.gateways.wyoming.features import Features
from corestage.gateways.wyoming.info import describe
from corestage.gateways.wyoming.reader import EventReader
from corestage.media.samples import Downmix
from corestage.orchestrator.catalogue import Catalogue
from corestage.orchestrator.chain import Inputs
from corestage.orchestrator.speech import silent_if_wordless
from corestage.transcripts.formats import joined
from corestage.wire.limits import SMALL_BYTES, IdleTimer
from corestage.wire.status import explain
from corestage.wire.tasks import in_background
from corestage_stages import (
    Audio,
    CorestageError,
    InvalidRequest,
    Overloaded,
    Priority,
    Request,
    Segment,
    Text,
)

log = logging.getLogger(__name__)

_CHUNK_BYTES = 2048
_ERROR_TIMEOUT = 5  # seconds
_LIVE = {"live": "true", "max_lag": 86_400}  # a late transcript is better than one with gaps


class Session:
    def __init__(
        self,
        catalogue: Catalogue,
        features: Features,
        conversations: Conversations,
        connection: Connection,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
    ) -> None:
        self._catalogue, self._connection, self._writer = catalogue, connection, writer
        self._features, self._conversations = features, conversations
        self._unnamed = Conversation()  # for a client that names none
        self._events = EventReader(reader, catalogue.router.traffic.buffers)
        self._idle = IdleTimer(catalogue.router.limits)
        self._asked = Transcribe()  # of the audio that comes next
        self._rate = 22_050  # of the last speech, or else of most Piper voices

    async def run(self) -> None:
        """Ends, and stops the work, when the client leaves. An error is told, and ends it too."""
        try:
            async with in_background(self._answer_forever(), self._idle.expire()):
                await self._events.read_until_closed()
        except (ConnectionError, asyncio.IncompleteReadError):
            pass
        except Exception as error:
            if not isinstance(error, CorestageError):
                log.exception("a request failed")
            with suppress(TimeoutError):
                async with asyncio.timeout(_ERROR_TIMEOUT):
                    await self._send(Error(explain(error), type(error).__name__))

    async def _answer_forever(self) -> None:
        while True:
            event = await self._idle.waiting(self._events.next())
            with self._connection.busy():
                await self._answer(event)
            del event  # which may be large, and is no longer counted

    async def _answer(self, event: Event) -> None:
        match event.type:
            case "describe":
                await self._send(await describe(self._catalogue, self._features))
            case "ping":
                await self._send(Pong(Ping.from_event(event).text))
            case "transcribe":
                self._asked = parsed(Transcribe, event)
                if len(str(self._asked)) > SMALL_BYTES:  # it is kept until the audio comes
                    raise Overloaded(f"a transcribe event may have {SMALL_BYTES >> 10} KiB")
            case "audio-start" | "audio-chunk":
                await self._transcribe(self._asked, event)
                self._asked = Transcribe()
            case "transcript":
                await self._handle(event)
            case "synthesize":
                whole = parsed(Synthesize, event)
                await self._speak(whole, [Text(whole.text)])
            case "synthesize-start":
                await self._speak(parsed(SynthesizeStart, event), self._text())
                await self._send(SynthesizeStopped())

    async def _transcribe(self, asked: Transcribe, first: Event) -> None:
        hints = ", ".join([*(asked.transcript_names or ()), *(asked.transcript_terms or ())])
        streaming = self._features.streaming
        chain = self._catalogue.chain(
            self._catalogue.find("transcribe", asked.name or ""),
            Request(language=asked.language or ""),
            Priority.LIVE,
            word_timestamps=False,
            **({"prompt": hints} if hints else {}),
            **(_LIVE if streaming else {}),
        )
        if streaming:
            await self._send(TranscriptStart(asked.context, asked.language))
        finals: list[Segment] = []
        async with aclosing(chain.outputs(self._audio(first))) as items:
            async for item in items:
                if not isinstance(item, Segment):
                    continue
                if streaming:
                    self._offer([*finals, item])
                if not item.partial:
                    finals.append(item)
        language = finals[0].language if finals else asked.language
        await self._send(Transcript(joined(s.text for s in finals), asked.context, language))
        if streaming:
            await self._send(TranscriptStop())

    def _offer(self, segments: Iterable[Segment]) -> None:
        """Send the transcript so far, unless the client has yet to read an earlier one.

        Each replaces the last. Home Assistant reads nothing until it has sent all its audio,
        so waiting for it could hold up both sides for good.
        """
        if not (self._writer.is_closing() or self._writer.transport.get_write_buffer_size()):
            chunk = TranscriptChunk(joined(segment.text for segment in segments))
            write_event(chunk.event(), encoded := io.BytesIO())
            self._writer.write(encoded.getvalue())

    async def _handle(self, event: Event) -> None:
        question, context = event.data.get("text"), event.data.get("context")
        if not (isinstance(question, str) and isinstance(context, dict | None)):
            raise InvalidRequest("a transcript needs a text, and any context must be an object")
        try:
            size = len(json.dumps([question, context], ensure_ascii=False).encode())
        except UnicodeEncodeError:
            raise InvalidRequest("a transcript must be valid Unicode") from None
        if size > SMALL_BYTES:  # they are remembered
            raise Overloaded(f"a transcript to handle may have {SMALL_BYTES >> 10} KiB")
        if not self._features.chat:
            await self._send(NotHandled("Corestage's config needs wyoming_chat = true.", context))
            return
        if not question.strip():
            await self._send(NotHandled("The text is empty.", context))
            return
        id = (context or {}).get("conversation_id")
        conversation = self._conversations.get(str(id)) if id else self._unnamed
        await self._send(HandledStart(context))
        said = []
        try:
            async with aclosing(reply(self._catalogue, conversation, question)) as pieces:
                async for piece in pieces:
                    said.append(piece)
                    await self._send(HandledChunk(piece))
        except CorestageError as error:  # every Home Assistant shows this, and not all an `error`
            await self._send(NotHandled(explain(error), context), HandledStop())
        else:
            await self._send(Handled("".join(said).strip(), context), HandledStop())

    async def _audio(self, event: Event) -> AsyncIterator[Audio]:
        downmix = Downmix()
        while event.type != "audio-stop":
            if event.type == "audio-chunk":
                chunk = chunk_in_16_bits(event)
                yield downmix.mix_pcm16(chunk.audio, chunk.rate, chunk.channels)
            event = await self._events.next()

    async def _text(self) -> AsyncIterator[Text]:
        """The whole text follows its chunks for the sake of older servers, and is passed over."""
        while (event := await self._events.next()).type != "synthesize-stop":
            if event.type == "synthesize-chunk":
                yield Text(parsed(SynthesizeChunk, event).text)

    async def _speak(self, asked: Synthesize | SynthesizeStart, text: Inputs) -> None:
        if asked.text_format not in (None, "text", "ssml"):
            raise InvalidRequest(f"text_format must be text or ssml, not {asked.text_format}")
        voice = asked.voice or SynthesizeVoice()
        name = voice.name or ""
        models = self._catalogue.models(["speak"])
        owners = [model for model in models if model.has_voice(name) or model.id == name]
        owners += self._catalogue.speakers_of(name)
        model = owners[0] if owners else self._catalogue.find("speak", "")
        request = Request(
            voice="" if name == model.id else name,
            speaker=voice.speaker or "",
            language=voice.language or "",
        )
        begun = False
        async with aclosing(self._catalogue.chain(model, request).outputs(text)) as items:
            async for item in silent_if_wordless(items, self._rate):
                if isinstance(item, Audio):
                    if not begun:
                        self._rate = item.sample_rate
                        await self._send(AudioStart(item.sample_rate, 2, 1))
                        begun = True
                    await self._send(*_chunks(item))
        await self._send(AudioStop())

    async def _send(self, *messages: Eventable) -> None:
        for message in messages:
            if self._writer.is_closing():
                raise ConnectionResetError
            await self._idle.waiting(async_write_event(message.event(), self._writer))


def _chunks(audio: Audio) -> Iterable[AudioChunk]:
    data = audio.pcm16()
    for start in range(0, len(data), _CHUNK_BYTES):
        yield AudioChunk(audio.sample_rate, 2, 1, data[start : start + _CHUNK_BYTES])
