"""Decode an audio or video file, a few seconds at a time."""

from collections.abc import Iterator
from typing import IO

import av
import numpy as np
import soundfile

from corestage_stages import Audio, InvalidRequest, Progress

_BLOCK = 1 << 17  # samples
# A playlist can name other files and addresses, and FFmpeg would open them.
_ONLY_THIS_FILE = {"protocol_whitelist": "none"}


def read_audio(file: IO[bytes]) -> Iterator[Audio | Progress]:
    """The sound in mono, at its own rate, with how much of it has been read."""
    if not file.seek(0, 2):
        raise InvalidRequest("the file is empty")
    file.seek(0)
    try:
        container = av.open(file, "r", container_options=_ONLY_THIS_FILE, metadata_errors="ignore")
    except av.FFmpegError:
        file.seek(0)
        blocks = _soundfile_blocks(file)  # it reads a few that FFmpeg cannot, as big-endian WAV
    else:
        blocks = _ffmpeg_blocks(container)
    done = 0.0
    for audio, total in blocks:
        if not 4_000 <= audio.sample_rate <= 384_000:
            raise InvalidRequest(f"the sample rate, {audio.sample_rate} Hz, is not 4000 to 384000")
        yield audio
        done += audio.seconds
        yield Progress(done, total and max(total, done), "seconds")


def _ffmpeg_blocks(container: av.container.InputContainer) -> Iterator[tuple[Audio, float]]:
    with container:
        if not container.streams.audio:
            raise InvalidRequest("the file has no sound")
        total = (container.duration or 0) / av.time_base
        shape, seconds = None, 0.0
        blocks: av.AudioResampler | None = None

        def mono(frame: av.AudioFrame | None) -> Iterator[tuple[Audio, float]]:
            for block in blocks.resample(frame) if blocks else ():
                samples = block.to_ndarray().reshape(block.samples, -1)
                yield Audio(samples.mean(axis=1, dtype=np.float32), block.sample_rate), total

        try:
            for frame in container.decode(audio=0):
                if shape != (shape := (frame.format.name, frame.layout.name, frame.sample_rate)):
                    yield from mono(None)
                    blocks = av.AudioResampler("flt", frame_size=_BLOCK)
                seconds += frame.samples / frame.sample_rate
                yield from mono(frame)
            yield from mono(None)
        except av.FFmpegError as error:
            raise InvalidRequest(
                f"the file is damaged at {seconds:.1f} s: {error.strerror}"
            ) from None


def _soundfile_blocks(file: IO[bytes]) -> Iterator[tuple[Audio, float]]:
    try:
        with soundfile.SoundFile(file) as sound:
            for block in sound.blocks(_BLOCK, dtype="float32", always_2d=True):
                yield Audio(block.mean(axis=1), sound.samplerate), sound.frames / sound.samplerate
    except soundfile.SoundFileError:
        raise InvalidRequest("the file is not audio or video in any format we know") from None
