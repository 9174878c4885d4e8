"""The passages that have been spoken, in a folder beside the output, until that is whole.

A part is a ZIP file, which has checksums. It is named by a digest of all that went into it, so
audio of another text, voice or option is never found.
"""

import fcntl
import io
import json
import logging
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO
from zipfile import BadZipFile, ZipFile

import numpy as np
import soundfile
from pydantic import TypeAdapter

from corestage.media.whole_file import DRAFT, draft_of, writing_to
from corestage_stages import Audio, CorestageError, InvalidRequest, Timings

log = logging.getLogger(__name__)

SCHEMA = 1
_STATE, _ABOUT, _SPEECH = "narration.json", "about.json", "speech.flac"
_DAMAGE = (BadZipFile, EOFError, KeyError, OSError, RuntimeError, ValueError, zlib.error)


@dataclass(frozen=True)
class About:
    samples: int
    rate: int
    """Zero if the model made no sound."""
    timings: tuple[Timings, ...] | None = None
    """None if they were not asked for."""


_FIELDS = TypeAdapter(About)


@dataclass(frozen=True)
class Part:
    about: About
    pcm: bytes
    """16-bit samples."""

    @property
    def audio(self) -> Audio:
        return Audio(np.frombuffer(self.pcm, "<i2") / np.float32(32768), self.about.rate)


@dataclass(frozen=True)
class Parts:
    folder: Path

    def names(self, prefix: str = "") -> list[str]:
        return sorted(path.stem for path in self.folder.glob(f"{prefix}*.part"))

    def about(self, name: str) -> About | None:
        """None unless the part is there and whole."""
        with suppress(*_DAMAGE), ZipFile(self._path(name)) as archive:
            if not archive.testzip() and _SPEECH in archive.namelist():
                return _FIELDS.validate_json(archive.read(_ABOUT))
        return None

    def load(self, name: str) -> Part:
        try:
            with ZipFile(self._path(name)) as archive:
                about, flac = _FIELDS.validate_json(archive.read(_ABOUT)), archive.read(_SPEECH)
        except _DAMAGE as error:
            raise CorestageError(f"{self._path(name)} cannot be read: {error}") from None
        pcm = soundfile.read(io.BytesIO(flac), dtype="int16")[0].tobytes() if flac else b""
        return Part(about, pcm)

    def save(self, name: str, part: Part) -> None:
        flac = io.BytesIO()
        if part.pcm:
            soundfile.write(flac, np.frombuffer(part.pcm, "<i2"), part.about.rate, format="FLAC")
        try:
            with draft_of(self._path(name)) as draft, ZipFile(draft, "w") as archive:
                archive.writestr(_ABOUT, _FIELDS.dump_json(part.about))
                archive.writestr(_SPEECH, flac.getvalue())
        except OSError as error:
            raise CorestageError(f"cannot write in {self.folder}: {error.strerror}") from None

    def _path(self, name: str) -> Path:
        return self.folder / f"{name}.part"


@contextmanager
def parts_of(output: Path) -> Iterator[Parts]:
    """For one run at a time. They are removed if the block ends well."""
    folder = Path(f"{output.resolve()}.parts")
    with _claimed(folder, output):
        _remove(folder, f"{DRAFT}*")  # those of a run that was killed
        try:
            yield (parts := Parts(folder))
            _remove(folder, "*.part")
        finally:
            if parts.names("passage"):
                log.info("What is spoken is kept in %s. The same command resumes.", folder)
            else:
                _remove(folder, "*.part")
                _remove(folder, _STATE)
                with suppress(OSError):  # it holds a file that is not ours
                    folder.rmdir()


@contextmanager
def _claimed(folder: Path, output: Path) -> Iterator[None]:
    """The lock is on the state file, and goes with a process that dies."""
    path = folder / _STATE
    try:
        folder.mkdir(exist_ok=True)
        if not path.exists() and any(other != path for other in folder.iterdir()):
            raise FileExistsError
        state = path.open("a+", encoding="utf-8", errors="replace")
    except FileExistsError:
        raise InvalidRequest(f"{folder} is in the way; move it, or choose another output") from None
    except OSError as error:
        raise InvalidRequest(f"cannot write {output}: {error.strerror}") from None
    with writing_to(output), state:
        try:
            fcntl.flock(state, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if not os.fstat(state.fileno()).st_nlink:  # the other run has only just ended
                raise BlockingIOError
        except BlockingIOError:
            raise InvalidRequest(f"another command is writing {output}") from None
        _check_schema(state, folder)
        yield


def _check_schema(state: TextIO, folder: Path) -> None:
    state.seek(0)
    if not (written := state.read()):
        try:
            print(json.dumps({"schema": SCHEMA}), file=state, flush=True)
        except OSError:  # leave no half of it for the next run to find
            _remove(folder, _STATE)
            with suppress(OSError):
                folder.rmdir()
            raise
        return
    with suppress(KeyError, TypeError, ValueError):
        if json.loads(written)["schema"] == SCHEMA:
            return
    raise InvalidRequest(
        f"{folder} is damaged, or from a newer version of Corestage; remove it to start again"
    )


def _remove(folder: Path, pattern: str) -> None:
    for path in folder.glob(pattern):
        path.unlink()
