"""`/v1/audio/speech`."""

import base64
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
from corestage.media.audio_encoding import MEDIA_TYPES, encoded
from corestage.orchestrator.audio_in import resampled
from corestage.orchestrator.catalogue import Catalogue
from corestage.orchestrator.chain import Chain
from corestage_stages import Audio, CorestageError, Finish, Item, Text

_RATE = 24_000  # OpenAI's, which clients take for granted
_OPENAI_VOICES = "alloy ash ballad cedar coral echo fable marin nova onyx sage shimmer verse"


class _CustomVoice(BaseModel):
    id: str


class _Speech(Parameters):
    neutral = {"stream": (True, False)}  # noqa: RUF012

    input: str
    voice: str | _CustomVoice = ""
    instructions: str = ""
    response_format: Literal["mp3", "opus", "aac", "flac", "wav", "pcm"] = "mp3"
    speed: float = Field(default=1, ge=0.25, le=4)
    stream_format: Literal["audio", "sse"] = "audio"
    speaker: str = ""
    language: str = ""


async def speak(catalogue: Catalogue, http: Request) -> Response:
    asked = await _Speech.of(http)
    model = asked.find(catalogue, "speak")
    voice = asked.voice if isinstance(asked.voice, str) else asked.voice.id
    owners = catalogue.speakers_of(voice)
    if not owners and voice in _OPENAI_VOICES.split():
        voice = ""
    elif owners and model not in owners and asked.model not in (model.id, model.pipeline):
        model = owners[0]
    if asked.instructions and not model.reads("instruction"):
        raise BadParameter("instructions", f"{model.id} cannot follow any")
    request = replace(
        asked.request(instruction=asked.instructions),
        voice=voice,
        speaker=asked.speaker,
        language=asked.language,
        speed=asked.speed,
    )
    file = _file(catalogue.chain(model, request), asked)
    if asked.stream_format == "sse":
        return event_stream(_events(file))
    return Streamed(file, MEDIA_TYPES[asked.response_format])


async def _file(chain: Chain, asked: _Speech) -> AsyncGenerator[bytes, None]:
    async with aclosing(chain.outputs([Text(asked.input)])) as items:
        async for data in encoded(_whole(resampled(items, _RATE)), asked.response_format, _RATE):
            yield data


async def _whole(items: AsyncIterable[Item]) -> AsyncIterator[Audio]:
    """This protocol has no other way than an error to say that the speech was cut short."""
    cut = False
    async for item in items:
        cut |= isinstance(item, Finish) and item.reason == "length"
        if isinstance(item, Audio):
            yield item
    if cut:
        raise CorestageError("the speech reached the model's length limit")


async def _events(file: AsyncGenerator[bytes, None]) -> Events:
    async with aclosing(file):
        async for data in file:
            yield {"type": "speech.audio.delta", "audio": base64.b64encode(data).decode()}
    yield {"type": "speech.audio.done"}
