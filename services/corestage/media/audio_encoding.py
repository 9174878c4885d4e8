"""Encode speech as it is made, for a listener who cannot wait for a whole file."""

import asyncio
import struct
from collections.abc import AsyncGenerator, AsyncIterable, Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from corestage_stages import Audio

if TYPE_CHECKING:
    from av.container import OutputContainer


class Codec(NamedTuple):
    name: str
    """FFmpeg's."""
    options: Mapping[str, str] = {}


MEDIA_TYPES = {
    "mp3": "audio/mpeg",
    "opus": "audio/ogg",
    "aac": "audio/aac",
    "flac": "audio/flac",
    "wav": "audio/wav",
    "pcm": "audio/pcm",
}
CODECS = {
    "mp3": Codec("libmp3lame"),
    "opus": Codec("libopus"),
    "aac": Codec("aac", {"aac_coder": "fast"}),  # the default is for lower bit rates, and slow
    "flac": Codec("flac"),
}
_CONTAINERS = {"mp3": "mp3", "opus": "ogg", "aac": "adts", "flac": "flac"}
_BIT_RATE = 64_000
_WITHOUT_DELAY = {"flush_packets": "1", "page_duration": "100000"}  # microseconds
_UNKNOWN_SIZE = 0xFFFFFFFF
WAV_HEADER_BYTES = 44


def wav_header(rate: int, size: int = _UNKNOWN_SIZE) -> bytes:
    """For `size` bytes of mono 16-bit samples, which a stream does not know."""
    return (
        struct.pack("<4sI4s", b"RIFF", min(size + WAV_HEADER_BYTES - 8, _UNKNOWN_SIZE), b"WAVE")
        + struct.pack("<4sIHHIIHH", b"fmt ", 16, 1, 1, rate, 2 * rate, 2, 16)
        + struct.pack("<4sI", b"data", size)
    )


async def encoded(
    speech: AsyncIterable[Audio], form: str, rate: int
) -> AsyncGenerator[bytes, None]:
    """One file, in pieces. Nothing is given before the first audio has come."""
    if form in CODECS:
        compressor = _Compressor(form, rate)
        async for audio in speech:
            if data := await asyncio.to_thread(compressor.add, audio):
                yield data
        yield compressor.finish()
    else:
        header = wav_header(rate) if form == "wav" else b""
        async for audio in speech:
            yield header + audio.pcm16()
            header = b""


class Encoder:
    """One mono stream of an FFmpeg container, at the nearest rate that its codec has."""

    def __init__(self, container: "OutputContainer", codec: Codec, rate: int) -> None:
        import av

        rates = av.Codec(codec.name, "w").audio_rates or [rate]
        rate = min((own for own in rates if own >= rate), default=max(rates))
        stream = container.add_stream(codec.name, rate, dict(codec.options), layout="mono")
        assert isinstance(stream, av.AudioStream)
        self._container, self._stream, stream.bit_rate = container, stream, _BIT_RATE
        self._frame_of, self._samples = av.AudioFrame.from_ndarray, 0

    def add(self, audio: Audio) -> None:
        if len(audio.samples):
            frame = self._frame_of(np.frombuffer(audio.pcm16(), "<i2")[None], "s16", "mono")
            frame.sample_rate, frame.pts = audio.sample_rate, self._samples
            self._samples += frame.samples
            self._container.mux(self._stream.encode(frame))

    def finish(self) -> None:
        self._container.mux(self._stream.encode())


class _Compressor:
    """To FFmpeg it is a file that cannot seek."""

    def __init__(self, form: str, rate: int) -> None:
        import av

        self._written = bytearray()
        self._container = av.open(self, "w", _CONTAINERS[form], container_options=_WITHOUT_DELAY)
        self._encoder = Encoder(self._container, CODECS[form], rate)

    def write(self, data: bytes) -> None:
        self._written += data

    def add(self, audio: Audio) -> bytes:
        self._encoder.add(audio)
        return self._take()

    def finish(self) -> bytes:
        self._encoder.finish()
        self._container.close()
        return self._take()

    def _take(self) -> bytes:
        data, self._written = self._written, bytearray()
        return bytes(data)
