"""Encode speech as it is made, for a listener who cannot wait for a whole file."""

import asyncio
import struct
from collections.abc import AsyncGenerator, AsyncIterable

import numpy as np

from corestage_stages import Audio

MEDIA_TYPES = {
    "mp3": "audio/mpeg",
    "opus": "audio/ogg",
    "aac": "audio/aac",
    "flac": "audio/flac",
    "wav": "audio/wav",
    "pcm": "audio/pcm",
}
_COMPRESSED = {  # FFmpeg's container, its codec, and the codec's options
    "mp3": ("mp3", "libmp3lame", {}),
    "opus": ("ogg", "libopus", {}),
    "aac": ("adts", "aac", {"aac_coder": "fast"}),  # the default is for lower bit rates, and slow
    "flac": ("flac", "flac", {}),
}
_BIT_RATE = 64_000
_WITHOUT_DELAY = {"flush_packets": "1", "page_duration": "100000"}  # microseconds
_UNKNOWN_SIZE = 0xFFFFFFFF


def wav_header(rate: int) -> bytes:
    """For mono 16-bit samples whose number is not yet known."""
    return (
        struct.pack("<4sI4s", b"RIFF", _UNKNOWN_SIZE, b"WAVE")
        + struct.pack("<4sIHHIIHH", b"fmt ", 16, 1, 1, rate, 2 * rate, 2, 16)
        + struct.pack("<4sI", b"data", _UNKNOWN_SIZE)
    )


async def encoded(
    speech: AsyncIterable[Audio], form: str, rate: int
) -> AsyncGenerator[bytes, None]:
    """One file, in pieces. Nothing is given before the first audio has come."""
    if form in _COMPRESSED:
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


class _Compressor:
    """To FFmpeg it is a file that cannot seek."""

    def __init__(self, form: str, rate: int) -> None:
        import av

        container, codec, options = _COMPRESSED[form]
        self._written = bytearray()
        self._container = av.open(self, "w", container, container_options=_WITHOUT_DELAY)
        stream = self._container.add_stream(codec, rate, dict(options), layout="mono")
        assert isinstance(stream, av.AudioStream)
        self._stream, stream.bit_rate = stream, _BIT_RATE
        self._frame_of, self._samples = av.AudioFrame.from_ndarray, 0

    def write(self, data: bytes) -> None:
        self._written += data

    def add(self, audio: Audio) -> bytes:
        if len(audio.samples):
            frame = self._frame_of(np.frombuffer(audio.pcm16(), "<i2")[None], "s16", "mono")
            frame.sample_rate, frame.pts = audio.sample_rate, self._samples
            self._samples += frame.samples
            self._container.mux(self._stream.encode(frame))
        return self._take()

    def finish(self) -> bytes:
        self._container.mux(self._stream.encode())
        self._container.close()
        return self._take()

    def _take(self) -> bytes:
        data, self._written = self._written, bytearray()
        return bytes(data)
