"""One Wyoming connection: its requests, one after another."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import aclosing
from types import SimpleNamespace
from typing import Any

from wyoming.asr import Transcribe, Transcript
from wyoming.audio import AudioChunk, AudioChunkConverter, AudioStart, AudioStop
from wyoming.error import Error
from wyoming.event import Event, Eventable, async_read_event, async_write_event
from wyoming.ping import Ping, Pong
from wyoming.tts import (
    Synthesize,
    SynthesizeChunk,
    SynthesizeStart,
    SynthesizeStopped,
    SynthesizeVoice,
)

from corestage.gateways.wyoming.info import describe
from corestage.orchestrator.catalogue import Catalogue
from corestage.orchestrator.chain import Inputs
from corestage.orchestrator.limits import Patience
from corestage.transcripts.formats import joined
from corestage.wire.status import explain
from corestage.wire.tasks import first_of
from corestage_stages import Audio, InvalidRequest, Overloaded, Priority, Request, Segment, Text

_CHUNK_BYTES = 2048
_LAST_WORDS = 5  # seconds
_AHEAD = 16  # events
LONGEST_EVENT = 16 << 20  # bytes


class Session:
    def __init__(
        self, catalogue: Catalogue, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self._catalogue, self._reader, self._writer = catalogue, reader, writer
        self._events: asyncio.Queue[Event] = asyncio.Queue(_AHEAD)
        self._patience = Patience(catalogue.router.limits)

    async def run(self) -> None:
        """Ends, and stops the work, when the client leaves. An error is told, and ends it too."""
        try:
            await first_of(self._listen(), self._answer(), self._patience.run_out())
        except (ConnectionError, asyncio.IncompleteReadError):
            pass
        except Exception as error:
            telling = self._send(Error(explain(error), type(error).__name__))
            await first_of(telling, asyncio.sleep(_LAST_WORDS))

    async def _listen(self) -> None:
        async def read_exactly(size: int) -> bytes:
            if size > LONGEST_EVENT:
                raise Overloaded(f"an event may have {LONGEST_EVENT >> 20} MiB")
            return await self._reader.readexactly(size)

        reader: Any = SimpleNamespace(readline=self._reader.readline, readexactly=read_exactly)
        while event := await async_read_event(reader):
            await self._events.put(event)
        if not self._reader.at_eof():
            raise InvalidRequest("an event must begin with a line of JSON that names its type")

    async def _answer(self) -> None:
        asked = Transcribe()
        while event := await self._patience.wait_for(self._events.get()):
            match event.type:
                case "describe":
                    await self._send(describe(self._catalogue))
                case "ping":
                    await self._send(Pong(Ping.from_event(event).text))
                case "transcribe":
                    asked = Transcribe.from_event(event)
                case "audio-start" | "audio-chunk":
                    await self._transcribe(asked, event)
                    asked = Transcribe()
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
        converter = AudioChunkConverter(width=2)
        while event.type != "audio-stop":
            if event.type == "audio-chunk":
                chunk = converter.convert(AudioChunk.from_event(event))
                yield Audio.from_pcm16(chunk.audio, chunk.rate, chunk.channels)
            event = await self._events.get()

    async def _text(self) -> AsyncIterator[Text]:
        """The whole text follows its chunks for the sake of older servers, and is passed over."""
        while (event := await self._events.get()).type != "synthesize-stop":
            if event.type == "synthesize-chunk":
                yield Text(SynthesizeChunk.from_event(event).text)

    async def _speak(self, asked: Synthesize | SynthesizeStart, text: Inputs) -> None:
        if asked.text_format not in (None, "text"):
            raise InvalidRequest(f"text_format must be text, not {asked.text_format}")
        voice = asked.voice or SynthesizeVoice()
        name = voice.name or ""
        models = self._catalogue.models(["speak"])
        owners = (model for model in models if model.has_voice(name) or model.id == name)
        model = next(owners, None) or self._catalogue.find("speak", "")
        request = Request(
            voice="" if name == model.id else name,
            speaker=voice.speaker or "",
            language=voice.language or "",
        )
        begun = False
        async with aclosing(self._catalogue.chain(model, request).outputs(text)) as items:
            async for item in items:
                if isinstance(item, Audio):
                    if not begun:
                        await self._send(AudioStart(item.sample_rate, 2, 1))
                        begun = True
                    await self._send(*_chunks(item))
        await self._send(AudioStop())

    async def _send(self, *messages: Eventable) -> None:
        for message in messages:
            await self._patience.wait_for(async_write_event(message.event(), self._writer))


def _chunks(audio: Audio) -> Iterable[AudioChunk]:
    data = audio.pcm16()
    for start in range(0, len(data), _CHUNK_BYTES):
        yield AudioChunk(audio.sample_rate, 2, 1, data[start : start + _CHUNK_BYTES])
