"""Decode one sound track of an audio or video file, a few seconds at a time."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import IO

import av
import numpy as np
import soundfile
from av.container import InputContainer
from av.stream import Disposition

from corestage.media.samples import check_shape
from corestage_stages import InvalidRequest, Notice, Samples

_BLOCK = 1 << 17  # samples of each channel
_BLOCK_VALUES = 1 << 20  # of all channels together
_HOLE = 0.15  # seconds: more than any codec's delay
_TRACKS_LISTED = 12
# A playlist can name other files and addresses, and FFmpeg would open them.
_ONLY_THIS_FILE = {"protocol_whitelist": "none"}
_DTYPES = {"u8": "u1", "s16": "i2", "s32": "i4", "s64": "i8", "flt": "f4", "dbl": "f8"}


@dataclass(frozen=True, eq=False)
class Block:
    samples: Samples
    """[channels, samples]. Those of a floating-point file can have any value."""
    rate: int
    total: float
    """Seconds that the file claims to last; zero when unknown."""


def read_blocks(file: IO[bytes], track: int = 0) -> Generator[Block | Notice, None, None]:
    """Sound tracks count from 1, and 0 is the file's default."""
    file.seek(0)
    if not (magic := file.read(4)):
        raise InvalidRequest("the file is empty")
    file.seek(0)
    container = None
    if magic != b"RIFX":  # a big-endian WAV, whose samples FFmpeg takes for little-endian
        with suppress(av.FFmpegError):
            container = av.open(
                file, "r", container_options=_ONLY_THIS_FILE, metadata_errors="ignore"
            )
    if container is None:
        file.seek(0)
        yield from _soundfile_blocks(file, track)
        return
    with container:
        tracks = container.streams.audio
        _check_track(track, len(tracks))
        chosen = track or _default_track(tracks)
        if len(tracks) > 1 and not track:
            yield _other_tracks(tracks, chosen)
        yield from _Track(container, tracks[chosen - 1]).blocks()


def _check_track(track: int, count: int) -> None:
    if not count:
        raise InvalidRequest("the file has no sound")
    if track > count:
        raise InvalidRequest(f"there is no track {track}: the file has {count} sound track(s)")


def _default_track(tracks: Sequence[av.AudioStream]) -> int:
    marked = (n for n, track in enumerate(tracks, 1) if track.disposition & Disposition.default)
    return next(marked, 1)


def _other_tracks(tracks: Sequence[av.AudioStream], chosen: int) -> Notice:
    languages = [
        f"{number}: {track.language[:3]}"
        for number, track in enumerate(tracks[:_TRACKS_LISTED], 1)
        if track.language and track.language.isalpha() and track.language != "und"
    ]
    listed = f" ({', '.join(languages)})" if languages else ""
    return Notice(
        f"the file has {len(tracks)} sound tracks{listed}, and track {chosen} was used; "
        "the option `track` picks another"
    )


class _Track:
    def __init__(self, container: InputContainer, stream: av.AudioStream) -> None:
        if not stream.codec_context:
            raise InvalidRequest("the file's sound is in a codec that we cannot decode")
        if stream.sample_rate and stream.channels:  # some are known only from their frames
            check_shape(stream.sample_rate, stream.channels)
        self._container, self._stream = container, stream
        self._total = (container.duration or 0) / av.time_base
        self._origin = (container.start_time or 0) / av.time_base
        self._seconds = 0.0  # of sound so far
        self._others_reach = 0.0  # seconds: pictures, subtitles or other sound may outlast it
        self._damaged, self._first_damage = 0, 0.0

    def blocks(self) -> Iterator[Block | Notice]:
        parts: list[Samples] = []
        shape, length = (0, 0), 0
        for samples, rate in self._pieces():
            if parts and (shape != (rate, len(samples)) or length >= _block_length(len(samples))):
                yield Block(np.concatenate(parts, axis=1), shape[0], self._total)
                parts, length = [], 0
            parts.append(samples)
            shape, length = (rate, len(samples)), length + samples.shape[1]
        if parts:
            yield Block(np.concatenate(parts, axis=1), shape[0], self._total)
        if self._damaged:
            yield Notice(
                f"skipped {self._damaged} unreadable part(s), "
                f"the first at {self._first_damage:.1f} s"
            )
        if parts and max(self._seconds, self._others_reach) < 0.9 * self._total - 1:
            yield Notice(
                "the file may be cut short: "
                f"its sound ends at {self._seconds:.1f} s of {self._total:.1f} s"
            )

    def _pieces(self) -> Iterator[tuple[Samples, int]]:
        """Keeps to the file's clock when its sound starts late or has holes, as a video's may."""
        for frame in self._frames():
            rate, channels = frame.sample_rate, frame.layout.nb_channels
            check_shape(rate, channels)
            gap = (frame.time or 0) - self._origin - self._seconds
            if _HOLE < gap < self._total - self._seconds:
                size = _block_length(channels)
                for left in range(round(gap * rate), 0, -size):
                    yield np.zeros((channels, min(left, size)), np.float32), rate
                self._seconds += gap
            self._seconds += frame.samples / rate
            yield _floats(frame), rate

    def _frames(self) -> Iterator[av.AudioFrame]:
        # A timecode or a cover comes first, and claims to last for the whole file.
        timed = [
            stream
            for stream in self._container.streams
            if stream.type in ("audio", "video", "subtitle")
            and not stream.disposition & Disposition.attached_pic
        ]
        try:
            for packet in self._container.demux(timed):
                if packet.stream.index == self._stream.index:
                    try:
                        yield from self._stream.decode(packet)
                    except av.FFmpegError:
                        self._note_damage()
                elif packet.time_base and (start := packet.pts or packet.dts) is not None:
                    end = float((start + (packet.duration or 0)) * packet.time_base)
                    self._others_reach = max(self._others_reach, end - self._origin)
        except av.FFmpegError:
            self._note_damage()

    def _note_damage(self) -> None:
        if not self._damaged:
            self._first_damage = self._seconds
        self._damaged += 1


def _block_length(channels: int) -> int:
    return min(_BLOCK, _BLOCK_VALUES // channels)


def _floats(frame: av.AudioFrame) -> Samples:
    """[channels, samples]. FFmpeg's own converter stops at 64 channels."""
    dtype = np.dtype(_DTYPES[frame.format.name.removesuffix("p")])
    planes = [np.frombuffer(memoryview(plane), dtype) for plane in frame.planes]
    if frame.format.is_planar:
        values = np.array([plane[: frame.samples] for plane in planes])
    else:
        channels = frame.layout.nb_channels
        values = planes[0][: frame.samples * channels].reshape(-1, channels).T
    with np.errstate(over="ignore", invalid="ignore"):
        samples = values.astype(np.float32, order="C")
    if dtype.kind != "f":
        samples /= 2.0 ** (8 * dtype.itemsize - 1)
    if dtype.kind == "u":
        samples -= 1
    return samples


def _soundfile_blocks(file: IO[bytes], track: int) -> Iterator[Block]:
    try:
        with soundfile.SoundFile(file) as sound:
            _check_track(track, 1)
            check_shape(sound.samplerate, sound.channels)
            size, total = _block_length(sound.channels), sound.frames / sound.samplerate
            for block in sound.blocks(size, dtype="float32", always_2d=True):
                yield Block(block.T, sound.samplerate, total)
    except soundfile.SoundFileError:
        raise InvalidRequest("the file is not audio or video in any format we know") from None
