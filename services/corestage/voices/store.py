"""Voices on disk: a ZIP file for each, which holds `voice.json` and `recording.wav`.

Being one file, a voice is replaced in one step, and has checksums. Nothing is kept in memory, so
a running server sees each change.
"""

import fcntl
import io
import json
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

import soundfile
from pydantic import TypeAdapter, ValidationError

from corestage.media.whole_file import draft_of
from corestage.voices import names
from corestage_stages import Audio, InvalidRequest, not_found

SCHEMA = 1
_LONGEST_TRANSCRIPT = 4000  # characters, which is far more than a minute of speech
_FIELDS, _RECORDING = "voice.json", "recording.wav"
_DAMAGE = (BadZipFile, EOFError, KeyError, RuntimeError, TypeError, ValueError, zlib.error)


@dataclass(frozen=True)
class StoredVoice:
    name: str
    language: str = ""
    reference_text: str | None = None
    """What the recording says. None leaves that to a recogniser, and empty does without it."""


_VOICE = TypeAdapter(StoredVoice)


@dataclass(frozen=True)
class VoiceStore:
    folder: Path

    def has(self, name: str) -> bool:
        """Even if it is damaged."""
        # A name grows when its accents are typed apart, but no request's may be slow to look up.
        return 0 < len(name) <= 8 * names.LONGEST and os.path.isfile(self._path(name))

    def add(self, voice: StoredVoice, recording: Audio, replace: bool = False) -> None:
        _check_transcript(voice.reference_text or "")
        wav = io.BytesIO()
        soundfile.write(wav, recording.samples, recording.sample_rate, "FLOAT", format="WAV")
        fields = json.dumps({"schema": SCHEMA} | asdict(voice), indent=1, ensure_ascii=False)
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        with _locked(self.folder):
            if self.has(voice.name) and not replace:
                raise InvalidRequest(
                    f"there is already a stored voice {voice.name!r}; "
                    "choose another name, or pass --replace"
                )
            with (
                draft_of(self._path(voice.name)) as draft,
                ZipFile(draft, "w", ZIP_DEFLATED) as archive,
            ):
                archive.writestr(_FIELDS, fields)
                archive.writestr(_RECORDING, wav.getvalue())

    def remove(self, name: str) -> None:
        if not self.has(name):
            raise not_found("stored voice", name, (voice.name for voice in self.all()[0]))
        self._path(name).unlink()

    def load(self, name: str) -> tuple[StoredVoice, Audio]:
        with _opened(self._path(name), f"the stored voice {name!r}") as (voice, archive):
            samples, rate = soundfile.read(io.BytesIO(archive.read(_RECORDING)), dtype="float32")
            if samples.ndim != 1:
                raise ValueError("its recording is not mono")
            return voice, Audio(samples, rate)

    def all(self) -> tuple[list[StoredVoice], list[str]]:
        """The voices by name, and what is wrong with each file that is left out."""
        voices, problems = [], []
        for path in sorted(self.folder.glob(f"[!.]*{names.SUFFIX}")):  # drafts are hidden
            try:
                with _opened(path, str(path)) as (voice, _):
                    voices.append(voice)
            except InvalidRequest as error:
                problems.append(str(error))
        return sorted(voices, key=lambda voice: names.name_key(voice.name)), problems

    def _path(self, name: str) -> Path:
        return self.folder / names.file_name(name)


def _check_transcript(words: str) -> None:
    if len(words) > _LONGEST_TRANSCRIPT:
        raise InvalidRequest(f"a transcript may have {_LONGEST_TRANSCRIPT} characters at most")
    try:
        words.encode()
    except UnicodeError:
        raise InvalidRequest("the transcript is not valid Unicode; is it UTF-8 text?") from None


@contextmanager
def _opened(path: Path, label: str) -> Iterator[tuple[StoredVoice, ZipFile]]:
    """Whatever goes wrong in reading, here or in the block, is blamed on `label`."""
    try:
        with ZipFile(path) as archive:
            fields = json.loads(archive.read(_FIELDS))
            if fields["schema"] > SCHEMA:
                raise InvalidRequest(
                    f"{label} has schema {fields['schema']}, and this Corestage reads "
                    f"up to {SCHEMA}; upgrade Corestage"
                )
            voice = _VOICE.validate_python(fields)
            if path.name != (proper := names.file_name(voice.name)):
                raise InvalidRequest(f"{label} holds {voice.name!r}; rename its file to {proper}")
            yield voice, archive
    except OSError as error:
        raise InvalidRequest(f"{label} cannot be read: {error.strerror or error}") from None
    except _DAMAGE as error:
        misshapen = isinstance(error, ValidationError | TypeError)
        cause = f"{_FIELDS} has a wrong field" if misshapen else error
        raise InvalidRequest(
            f"{label} is damaged ({cause}); remove the voice, or add it again with --replace"
        ) from None


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
