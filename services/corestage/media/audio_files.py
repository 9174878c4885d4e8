"""Decode an audio or video file, a few seconds at a time."""

from collections.abc import Generator, Iterator
from typing import IO

import av
import numpy as np
import soundfile
from av.container import InputContainer

from corestage_stages import Audio, InvalidRequest, Notice, Progress

_BLOCK = 1 << 17  # samples
_HOLE = 0.15  # seconds: more than any codec's delay
# A playlist can name other files and addresses, and FFmpeg would open them.
_ONLY_THIS_FILE = {"protocol_whitelist": "none"}


def read_audio(file: IO[bytes]) -> Generator[Audio | Progress | Notice, None, None]:
    """The sound in mono, at its own rate, with how much of it has been read."""
    if not file.seek(0, 2):
        raise InvalidRequest("the file is empty")
    file.seek(0)
    blocks: Iterator[tuple[Audio, float] | Notice]
    try:
        container = av.open(file, "r", container_options=_ONLY_THIS_FILE, metadata_errors="ignore")
    except av.FFmpegError:
        file.seek(0)
        blocks = _soundfile_blocks(file)  # it reads a few that FFmpeg cannot, as big-endian WAV
    else:
        blocks = _ffmpeg_blocks(container)
    done = total = 0.0
    for block in blocks:
        if isinstance(block, Notice):
            yield block
            continue
        audio, total = block
        if not 4_000 <= audio.sample_rate <= 384_000:
            raise InvalidRequest(f"the sample rate, {audio.sample_rate} Hz, is not 4000 to 384000")
        yield audio
        done += audio.seconds
        yield Progress(done, total and max(total, done), "seconds")
    if not done:
        raise InvalidRequest("the file has no sound")
    if done < 0.9 * total - 1:
        yield Notice(f"the file may be cut short: its sound ends at {done:.1f} s of {total:.1f} s")


def _ffmpeg_blocks(container: InputContainer) -> Iterator[tuple[Audio, float] | Notice]:
    with container:
        total = (container.duration or 0) / av.time_base
        origin = (container.start_time or 0) / av.time_base
        shape, seconds, damage = None, 0.0, []
        blocks: av.AudioResampler | None = None

        def mono(frame: av.AudioFrame | None) -> Iterator[tuple[Audio, float]]:
            for block in blocks.resample(frame) if blocks else ():
                samples = block.to_ndarray().reshape(block.samples, -1)
                yield Audio(samples.mean(axis=1, dtype=np.float32), block.sample_rate), total

        for frame in _frames(container):
            if frame is None:
                damage.append(seconds)
                continue
            # Keep to the file's clock when its sound starts late or has holes, as a video's may.
            if _HOLE < (gap := (frame.time or 0) - origin - seconds) < total - seconds:
                yield from mono(None)
                yield from ((audio, total) for audio in _silence(gap, frame.sample_rate))
                shape, blocks, seconds = None, None, seconds + gap
            if shape != (shape := (frame.format.name, frame.layout.name, frame.sample_rate)):
                yield from mono(None)
                blocks = av.AudioResampler("flt", frame_size=_BLOCK)
            seconds += frame.samples / frame.sample_rate
            yield from mono(frame)
        yield from mono(None)
        if damage:
            yield Notice(
                f"skipped {len(damage)} unreadable part(s), the first at {damage[0]:.1f} s"
            )


def _silence(seconds: float, rate: int) -> Iterator[Audio]:
    for left in range(round(seconds * rate), 0, -_BLOCK):
        yield Audio(np.zeros(min(left, _BLOCK), np.float32), rate)


def _frames(container: InputContainer) -> Iterator[av.AudioFrame | None]:
    """The first sound track, with None for each part that cannot be read."""
    try:
        for packet in (
            container.demux(container.streams.audio[0]) if container.streams.audio else ()
        ):
            try:
                yield from packet.decode()
            except av.FFmpegError:
                yield None
    except av.FFmpegError:
        yield None


def _soundfile_blocks(file: IO[bytes]) -> Iterator[tuple[Audio, float]]:
    try:
        with soundfile.SoundFile(file) as sound:
            for block in sound.blocks(_BLOCK, dtype="float32", always_2d=True):
                yield Audio(block.mean(axis=1), sound.samplerate), sound.frames / sound.samplerate
    except soundfile.SoundFileError:
        raise InvalidRequest("the file is not audio or video in any format we know") from None
