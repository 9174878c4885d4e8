"""`/v1/audio/speech`."""

import asyncio
import base64
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator
from contextlib import aclosing
from dataclasses import replace
from typing import Literal

from pydantic import BaseModel, Field
from starlette.requests import Request
from starlette.responses import Response

from corestage.gateways.http.errors import BadParameter
from corestage.gateways.http.replies import Events, Streamed, event_stream
from corestage.gateways.openai.parameters import Parameters
from corestage.media.audio_encoding import MEDIA_TYPES, WAV_HEADER_BYTES, encoded, wav_header
from corestage.media.server_disk import append, spool
from corestage.orchestrator.audio_in import resampled
from corestage.orchestrator.catalogue import Catalogue, Model
from corestage.orchestrator.chain import Chain
from corestage.orchestrator.speech import silent_if_wordless
from corestage.transcripts.timings import fields
from corestage.wire.limits import MAX_WHOLE_SPEECH_BYTES, SPOOL_BYTES
from corestage_stages import Audio, CorestageError, Finish, Item, Overloaded, Text, Timings

_RATE = 24_000  # OpenAI's, which clients take for granted
_READ_BYTES = 1 << 18


class _CustomVoice(BaseModel):
    id: str


class _Speech(Parameters):
    input: str
    voice: str | _CustomVoice = ""
    instructions: str = ""
    response_format: Literal["mp3", "opus", "aac", "flac", "wav", "pcm"] = "mp3"
    speed: float = Field(default=1, ge=0.25, le=4)
    stream_format: Literal["audio", "sse"] = "audio"
    speaker: str = ""
    language: str = ""
    stream: bool = True
    timings: bool = False


async def speak(catalogue: Catalogue, http: Request) -> Response:
    asked = await _Speech.of(http)
    model, voice = _speaker(catalogue, asked)
    asked = asked.as_followed_by(model, http, instructions="instruction")
    if asked.timings and asked.stream_format != "sse":
        raise BadParameter("timings", 'they come as events, so stream_format must be "sse"')
    request = replace(
        asked.request(instruction=asked.instructions, timings=asked.timings or None),
        voice=voice,
        speaker=asked.speaker,
        language=asked.language,
        speed=asked.speed,
    )
    timings: deque[Timings] = deque()
    file = _file(catalogue.chain(model, request), asked, timings)
    if asked.stream_format == "sse":
        return event_stream(_events(file, timings))
    if not asked.stream:
        return _WholeFile(file, asked.response_format)
    return Streamed(file, MEDIA_TYPES[asked.response_format])


def _speaker(catalogue: Catalogue, asked: _Speech) -> tuple[Model, str]:
    """Some clients must send one of OpenAI's voices, so such a name yields to what `model` says."""
    called = asked.voice if isinstance(asked.voice, str) else asked.voice.id
    voice = catalogue.voice_for(called)
    yields = not voice or voice != called
    if catalogue.has("speak", asked.model):
        model, owners = catalogue.find("speak", asked.model), catalogue.speakers_of(voice)
        return model, "" if yields and owners and model not in owners else voice
    if owners := catalogue.speakers_of(asked.model):
        model, voice = owners[0], asked.model if yields else voice
    else:
        model = asked.find(catalogue, "speak")
    return next(iter(catalogue.speakers_of(voice)), model), voice


async def _file(
    chain: Chain, asked: _Speech, timings: deque[Timings]
) -> AsyncGenerator[bytes, None]:
    """Adds to `timings` as they come."""
    async with aclosing(chain.outputs([Text(asked.input)])) as items:
        speech = _audio(resampled(silent_if_wordless(items, _RATE), _RATE), timings)
        async for data in encoded(speech, asked.response_format, _RATE):
            yield data


async def _audio(items: AsyncIterable[Item], timings: deque[Timings]) -> AsyncIterator[Audio]:
    """This protocol has no other way than an error to say that the speech was cut short."""
    cut = False
    async for item in items:
        cut |= isinstance(item, Finish) and item.reason == "length"
        if isinstance(item, Timings):
            timings.append(item)
        elif isinstance(item, Audio):
            yield item
    if cut:
        raise CorestageError("the speech reached the model's length limit")


async def _events(file: AsyncGenerator[bytes, None], timings: deque[Timings]) -> Events:
    async with aclosing(file):
        async for data in file:
            while timings:
                yield {"type": "speech.timings"} | fields(timings.popleft())
            yield {"type": "speech.audio.delta", "audio": base64.b64encode(data).decode()}
    for sentence in timings:
        yield {"type": "speech.timings"} | fields(sentence)
    yield {"type": "speech.audio.done"}


class _WholeFile(Streamed):
    """It is gathered on disk, and sent once its size is known."""

    def __init__(self, file: AsyncGenerator[bytes, None], form: str) -> None:
        super().__init__(self._gathered(file, form), MEDIA_TYPES[form])

    async def _gathered(
        self, file: AsyncGenerator[bytes, None], form: str
    ) -> AsyncGenerator[bytes, None]:
        with spool(SPOOL_BYTES) as whole:
            size = 0
            async with aclosing(file):
                async for data in file:
                    if (size := size + len(data)) > MAX_WHOLE_SPEECH_BYTES:
                        most = MAX_WHOLE_SPEECH_BYTES >> 20
                        raise Overloaded(f"a whole file may have {most} MiB at most; stream it")
                    await append(whole, data, "the speech")
            self.headers["Content-Length"] = str(size)
            whole.seek(0)
            if form == "wav" and (header := whole.read(WAV_HEADER_BYTES)):
                yield wav_header(_RATE, size - len(header))
            while data := await asyncio.to_thread(whole.read, _READ_BYTES):
                yield data
