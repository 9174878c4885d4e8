"""Write speech to a file or a pipe as it arrives."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from corestage.media.audio_encoding import wav_header
from corestage.media.audio_writing import Write, audio_file
from corestage.media.whole_file import is_stream, writing_to
from corestage_stages import Audio, InvalidRequest


@contextmanager
def audio_output(target: str) -> Iterator[Write]:
    path = Path(target)
    if target == "-":
        if sys.stdout.isatty():
            raise InvalidRequest("standard output is a terminal; pipe it, or give -o a file name")
        with writing_to("standard output"):
            yield _streamed_wav(sys.stdout.buffer)
    elif is_stream(path):
        with writing_to(path), path.open("wb") as pipe:
            yield _streamed_wav(pipe)
    else:
        with audio_file(path) as write:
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
