"""One Wyoming connection: its requests, one after another."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import aclosing, suppress

from wyoming.asr import Transcribe, Transcript
from wyoming.audio import AudioChunk, AudioChunkConverter, AudioStart, AudioStop
from wyoming.error import Error
from wyoming.event import Event, Eventable, async_write_event
from wyoming.ping import Ping, Pong
from wyoming.tts import (
    Synthesize,
    SynthesizeChunk,
    SynthesizeStart,
    SynthesizeStopped,
    SynthesizeVoice,
)

from corestage.gateways.connections import Connection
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
from corestage_stages import Audio, InvalidRequest, Overloaded, Priority, Request, Segment, Text

_CHUNK_BYTES = 2048
_ERROR_TIMEOUT = 5  # seconds


class Session:
    def __init__(
        self,
        catalogue: Catalogue,
        connection: Connection,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
    ) -> None:
        self._catalogue, self._connection, self._writer = catalogue, connection, writer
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
            with suppress(TimeoutError):
                async with asyncio.timeout(_ERROR_TIMEOUT):
                    text = explain(error).encode(errors="replace").decode()
                    await self._send(Error(text, type(error).__name__))

    async def _answer_forever(self) -> None:
        while True:
            event = await self._idle.waiting(self._events.next())
            with self._connection.busy():
                await self._answer(event)
            del event  # which may be large, and is no longer counted

    async def _answer(self, event: Event) -> None:
        match event.type:
            case "describe":
                await self._send(await describe(self._catalogue))
            case "ping":
                await self._send(Pong(Ping.from_event(event).text))
            case "transcribe":
                self._asked = Transcribe.from_event(event)
                if len(str(self._asked)) > SMALL_BYTES:  # it is kept until the audio comes
                    raise Overloaded(f"a transcribe event may have {SMALL_BYTES >> 10} KiB")
            case "audio-start" | "audio-chunk":
                await self._transcribe(self._asked, event)
                self._asked = Transcribe()
            case "synthesize":
                whole = Synthesize.from_event(event)
                await self._speak(whole, [Text(whole.text)])
            case "synthesize-start":
                await self._speak(SynthesizeStart.from_event(event), self._text())
                await self._send(SynthesizeStopped())

    async def _transcribe(self, asked: Transcribe, first: Event) -> None:
        hints = ", ".join([*(asked.transcript_names or ()), *(asked.transcript_terms or ())])
        chain = self._catalogue.chain(
            self._catalogue.find("transcribe", asked.name or ""),
            Request(language=asked.language or ""),
            Priority.LIVE,
            word_timestamps=False,
            **({"prompt": hints} if hints else {}),
        )
        items = [item async for item in chain.outputs(self._audio(first))]
        finals = [item for item in items if isinstance(item, Segment) and not item.partial]
        language = finals[0].language if finals else asked.language
        await self._send(Transcript(joined(s.text for s in finals), asked.context, language))

    async def _audio(self, event: Event) -> AsyncIterator[Audio]:
        converter, downmix = AudioChunkConverter(width=2), Downmix()
        while event.type != "audio-stop":
            if event.type == "audio-chunk":
                chunk = converter.convert(AudioChunk.from_event(event))
                yield downmix.mix_pcm16(chunk.audio, chunk.rate, chunk.channels)
            event = await self._events.next()

    async def _text(self) -> AsyncIterator[Text]:
        """The whole text follows its chunks for the sake of older servers, and is passed over."""
        while (event := await self._events.next()).type != "synthesize-stop":
            if event.type == "synthesize-chunk":
                yield Text(SynthesizeChunk.from_event(event).text)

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
