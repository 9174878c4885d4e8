"""Write speech to a file or a pipe as it arrives."""

import errno
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO, TypeAlias

import numpy as np
import soundfile

from corestage.media.audio_encoding import wav_header
from corestage.media.whole_file import draft_of, is_stream
from corestage_stages import Audio, CorestageError, InvalidRequest, not_found

Write: TypeAlias = Callable[[Audio], None]

_FORMATS = {".wav": "WAV", ".flac": "FLAC", ".ogg": "OGG", ".mp3": "MP3"}


@contextmanager
def audio_output(target: str) -> Iterator[Write]:
    path = Path(target)
    if target == "-":
        if sys.stdout.isatty():
            raise InvalidRequest("standard output is a terminal; pipe it, or give -o a file name")
        yield _streamed_wav(sys.stdout.buffer)
    elif is_stream(path):
        with path.open("wb") as pipe:
            yield _streamed_wav(pipe)
    else:
        with _whole_file(path) as write:
            yield write


def _streamed_wav(pipe: BinaryIO) -> Write:
    started = False

    def write(audio: Audio) -> None:
        nonlocal started
        if not started:
            started = True
            pipe.write(wav_header(audio.sample_rate))
        pipe.write(audio.pcm16())
        pipe.flush()

    return write


@contextmanager
def _whole_file(path: Path) -> Iterator[Write]:
    suffix = path.suffix.lower() or ".wav"
    if suffix not in _FORMATS:
        raise not_found("audio format", suffix, _FORMATS)
    try:
        with draft_of(path) as draft, ExitStack() as cleanup:
            cleanup.callback(_check_room, path)
            file = None

            def write(audio: Audio) -> None:
                nonlocal file
                if file is None:
                    opened = soundfile.SoundFile(
                        draft, "w", audio.sample_rate, 1, format=_FORMATS[suffix]
                    )
                    file = cleanup.enter_context(opened)
                file.write(np.frombuffer(audio.pcm16(), "<i2"))

            yield write
            if file is None:
                raise CorestageError("the model made no sound for this text")
    except soundfile.SoundFileError as error:
        raise CorestageError(f"cannot write {path}: {error}") from None


def _check_room(path: Path) -> None:
    """libsndfile does not name a full disk, and in some formats does not notice one."""
    usage = shutil.disk_usage(path.resolve().parent)
    if usage.total and not usage.free:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path))
