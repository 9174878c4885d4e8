"""Errors and speed of a recogniser, on recordings with transcripts."""

import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import AliasChoices, BaseModel, Field, ValidationError

from corestage.bench.text_files import numbered_lines
from corestage.bench.words import character_errors, word_errors, words
from corestage.client import Client
from corestage.client.calls import Choices
from corestage_stages import InvalidRequest, Overloaded, Progress


class Recording(BaseModel):
    """One line of a manifest. Other keys are ignored."""

    audio: Path = Field(validation_alias=AliasChoices("audio", "audio_filepath"))  # NeMo's name
    text: str
    language: str | None = None


def read_manifest(path: Path) -> list[Recording]:
    """JSON Lines, with paths counted from the manifest's folder."""
    recordings = []
    for number, line in numbered_lines(path).items():
        try:
            recording = Recording.model_validate_json(line)
        except ValidationError as error:
            first = error.errors()[0]
            cause = ": ".join([*map(str, first["loc"]), first["msg"]])
            raise InvalidRequest(f"{path}, line {number}: {cause}") from None
        recording.audio = path.parent / recording.audio
        recordings.append(recording)
    if not any(words(recording.text) for recording in recordings):
        raise InvalidRequest(f"{path} has no recording with a transcript")
    return recordings


def time_recordings(
    client: Client, recordings: Iterable[Recording], choices: Choices
) -> list[dict[str, Any]]:
    """One at a time. A file that cannot be read gets an `error`, and the rest go on."""
    rows = []
    for recording in recordings:
        row: dict[str, Any] = {"audio": str(recording.audio), "reference": recording.text}
        try:
            rows.append(row | _timed(client, recording, choices))
        except (InvalidRequest, Overloaded, OSError) as error:
            rows.append(row | {"error": getattr(error, "strerror", None) or str(error)})
    return rows


def _timed(client: Client, recording: Recording, choices: Choices) -> dict[str, Any]:
    read = [Progress(0, 0, "seconds")]
    language = choices.get("language") or recording.language or ""
    began = time.perf_counter()
    own: Choices = choices | {"language": language, "on_progress": read.append}
    text = " ".join(s.text for s in client.transcribe(recording.audio, **own) if not s.partial)
    return {"text": text, "audio_s": read[-1].done, "time_s": time.perf_counter() - began}


def summarise(rows: Sequence[dict[str, Any]]) -> dict[str, float]:
    """Errors are pooled, in percent, over the recordings that could be read."""
    done = [row for row in rows if "error" not in row]
    said, heard, lengths, times = (
        [row[key] for row in done] for key in ("reference", "text", "audio_s", "time_s")
    )
    if not any(map(words, said)):
        return {"recordings": len(done)}
    return {
        "recordings": len(done),
        "audio_s": sum(lengths),
        "word_errors": word_errors(said, heard),
        "character_errors": character_errors(said, heard),
        "times_real_time": sum(lengths) / sum(times),
        "p50_ms": 1000 * float(np.percentile(times, 50)),
        "p90_ms": 1000 * float(np.percentile(times, 90)),
    }
