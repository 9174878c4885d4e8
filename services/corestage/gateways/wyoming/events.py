"""A client's events as records. Wyoming's own classes take whatever their fields hold."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError
from wyoming.asr import Transcribe
from wyoming.audio import AudioChunk, AudioChunkConverter
from wyoming.event import Event
from wyoming.tts import Synthesize, SynthesizeChunk, SynthesizeStart

from corestage_stages import InvalidRequest

T = TypeVar("T")

_ADAPTERS: Mapping[type, TypeAdapter[Any]] = {
    kind: TypeAdapter(kind)
    for kind in (AudioChunk, Synthesize, SynthesizeChunk, SynthesizeStart, Transcribe)
}


def parsed(kind: type[T], event: Event, **fields: Any) -> T:
    """`fields` override the event's."""
    try:
        record: T = _ADAPTERS[kind].validate_python(event.data | fields)
    except ValidationError as failure:
        error = failure.errors()[0]
        raise InvalidRequest(f"{event.type}: {error['loc'][0]}: {error['msg']}") from None
    return record


def chunk_in_16_bits(event: Event) -> AudioChunk:
    chunk = parsed(AudioChunk, event, audio=event.payload or b"", timestamp=None)
    if not 1 <= chunk.width <= 4:
        raise InvalidRequest(f"{event.type}: width must be 1 to 4 bytes, not {chunk.width}")
    if len(chunk.audio) % chunk.width:
        raise InvalidRequest(f"{len(chunk.audio)} bytes are not whole samples of {chunk.width}")
    return AudioChunkConverter(width=2).convert(chunk)
