"""Write speech to a file that can seek, with tags and chapters where its format has them."""

import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import regex
import soundfile

from corestage.media.audio_encoding import CODECS, Encoder
from corestage.media.whole_file import draft_of
from corestage_stages import Audio, CorestageError, not_found

if TYPE_CHECKING:
    import av

Write: TypeAlias = Callable[[Audio], None]

_PLAIN = {".wav": "WAV", ".flac": "FLAC", ".ogg": "OGG"}  # libsndfile's names
_INDEX_FIRST = {"movflags": "+faststart"}
_CHAPTERED = {  # FFmpeg's container, its options, and one of our codecs
    ".mp3": ("mp3", {"id3v2_version": "3"}, "mp3"),
    ".opus": ("opus", {}, "opus"),
    ".m4a": ("ipod", _INDEX_FIRST, "aac"),
    ".m4b": ("ipod", _INDEX_FIRST | {"brand": "M4B "}, "aac"),
}
_AUDIOBOOK = "2"  # as an MP4's media type, for which players remember the place
_LONGEST_TAG = 255  # bytes, which is what an MP4's list of chapters can hold
_MOST_OGG_CHAPTERS = 1000  # their numbers have three digits
_LARGEST_WAV = 2**32 - 2**16  # bytes of samples


@dataclass(frozen=True)
class Chapter:
    title: str
    start: float
    """Seconds. It lasts until the next one."""


@dataclass(frozen=True)
class Contents:
    """What is known of a recording before it is written."""

    title: str = ""
    author: str = ""
    chapters: Sequence[Chapter] = ()
    seconds: float = 0


def format_of(path: Path) -> str:
    suffix = path.suffix.lower() or ".wav"
    if suffix not in (known := [*_PLAIN, *_CHAPTERED]):
        raise not_found("audio format", suffix, known)
    return suffix


@contextmanager
def audio_file(
    path: Path, contents: Contents | None = None, drafts: Path | None = None
) -> Iterator[Write]:
    """The file appears only when the block ends well. Until then it may lie in `drafts`."""
    suffix = format_of(path)
    opened = _plain if suffix in _PLAIN else _chaptered
    add: Write | None = None

    def write(audio: Audio) -> None:
        nonlocal add
        add = add or cleanup.enter_context(
            opened(draft, suffix, audio.sample_rate, contents or Contents())
        )
        add(audio)

    try:
        with draft_of(path, folder=drafts) as draft, ExitStack() as cleanup:
            yield write
            if add is None:
                raise CorestageError("the model made no sound for this text")
    except soundfile.SoundFileError as error:
        raise CorestageError(f"cannot write {path}: {error}") from None


class _Output(io.FileIO):
    """libsndfile does not say why a write failed, and in some formats does not notice."""

    _failure: OSError | None = None

    def write(self, data: Any) -> int:
        """An error cannot be raised through libsndfile, so it waits for `check`."""
        written = 0
        try:
            while written < len(data):
                written += super().write(data[written:])
        except OSError as error:
            self._failure = error
        return len(data)

    def check(self) -> None:
        if self._failure:
            raise self._failure


@contextmanager
def _plain(path: Path, suffix: str, rate: int, contents: Contents) -> Iterator[Write]:
    too_long = suffix == ".wav" and 2 * rate * contents.seconds > _LARGEST_WAV
    form = "RF64" if too_long else _PLAIN[suffix]
    with (
        _Output(path, "w+") as output,
        soundfile.SoundFile(output, "w", rate, 1, format=form) as file,
    ):
        for name, value in _tags(contents).items():
            setattr(file, name, value)

        def write(audio: Audio) -> None:
            samples = np.frombuffer(audio.pcm16(), "<i2")
            for start in range(0, len(samples), rate):  # Vorbis holds a whole write on the stack
                file.write(samples[start : start + rate])
            output.check()

        yield write
    output.check()


@contextmanager
def _chaptered(path: Path, suffix: str, rate: int, contents: Contents) -> Iterator[Write]:
    import av

    form, options, codec = _CHAPTERED[suffix]
    with av.open(str(path), "w", form, container_options=dict(options)) as container:
        container.metadata.update(_tags(contents))
        if suffix == ".m4b":
            container.metadata["media_type"] = _AUDIOBOOK
        if suffix == ".opus":
            container.metadata.update(_chapter_comments(contents))
        else:
            container.set_chapters(_chapters(contents))
        encoder = Encoder(container, CODECS[codec], rate)
        yield encoder.add
        encoder.finish()


def _chapters(contents: Contents) -> "list[av.container.Chapter]":
    ends = [*(chapter.start for chapter in contents.chapters[1:]), contents.seconds]
    return [
        {
            "id": number,
            "start": round(1000 * chapter.start),
            "end": round(1000 * end),
            "time_base": Fraction(1, 1000),
            "metadata": {"title": _tag(chapter.title)},
        }
        for number, (chapter, end) in enumerate(zip(contents.chapters, ends, strict=False))
    ]


def _chapter_comments(contents: Contents) -> Iterator[tuple[str, str]]:
    """Ogg's chapters. FFmpeg would write half of them a second late."""
    for number, chapter in enumerate(contents.chapters[:_MOST_OGG_CHAPTERS]):
        minutes, milliseconds = divmod(round(1000 * chapter.start), 60_000)
        time = f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"
        yield f"CHAPTER{number:03}", time
        yield f"CHAPTER{number:03}NAME", _tag(chapter.title)


def _tags(contents: Contents) -> dict[str, str]:
    tags = {"title": contents.title, "album": contents.title, "artist": contents.author}
    return {name: tag for name, text in tags.items() if (tag := _tag(text))}


def _tag(text: str) -> str:
    """On one line, and cut between characters."""
    line = " ".join(regex.sub(r"[\p{Cc}\p{Cs}]", " ", text).split())
    return line.encode()[:_LONGEST_TAG].decode(errors="ignore")
