"""Write speech to a file, as `corestage speak` does."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

from corestage_stages import Audio, InvalidRequest


def speech_file(path: str | os.PathLike[str]) -> AbstractContextManager[Callable[[Audio], None]]:
    from corestage.media.audio_writing import audio_file  # slow to import

    if os.path.exists(path) and not os.path.isfile(path):  # a finished draft would replace it
        raise InvalidRequest(f"{path} is not a regular file; to fill a pipe, iterate over speak()")
    return audio_file(Path(path))
