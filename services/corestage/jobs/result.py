"""A job's `result`, with its size and digest in `result.json`, by which damage is found."""

import hashlib
import json
import os
from pathlib import Path
from typing import BinaryIO

from corestage.media.whole_file import write_whole

_LAST_BYTES = {"image/png": b"IEND\xaeB`\x82", "image/jpeg": b"\xff\xd9"}


def write_result(path: Path, data: bytes | bytearray) -> None:
    facts = {"bytes": len(data), "sha256": hashlib.sha256(data).hexdigest()}
    write_whole(path.with_suffix(".json"), json.dumps(facts).encode())
    write_whole(path, data)


def damage_to(path: Path, mime_type: str) -> str | None:
    """What is wrong with a result, if anything."""
    try:
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            if not (facts := _facts(path)):
                return None if size and _ends_properly(file, size, mime_type) else "is cut short"
            if size < facts[0]:
                return f"is cut short: {size} of its {facts[0]} bytes are left"
            if hashlib.file_digest(file, "sha256").hexdigest() != facts[1]:
                return "has changed since it was written"
    except OSError as error:
        return f"cannot be read: {error.strerror}"
    return None


def _facts(path: Path) -> tuple[int, str] | None:
    """Older servers wrote none."""
    try:
        facts = json.loads(path.with_suffix(".json").read_bytes())
        return int(facts["bytes"]), str(facts["sha256"])
    except (OSError, ValueError, TypeError, KeyError, OverflowError):
        return None


def _ends_properly(file: BinaryIO, size: int, mime_type: str) -> bool:
    """As far as its format can tell."""
    if mime_type == "video/mp4":
        return _mp4_is_whole(file, size)
    if mime_type == "image/webp":
        return 8 + int.from_bytes(file.read(8)[4:], "little") == size
    last = _LAST_BYTES.get(mime_type, b"")
    file.seek(max(0, size - len(last)))
    return file.read() == last


def _mp4_is_whole(file: BinaryIO, size: int) -> bool:
    """It is a row of boxes, each of which starts with its length and its type."""
    position, types = 0, set()
    while position < size:
        file.seek(position)
        head = file.read(16)
        length = int.from_bytes(head[:4])
        if length == 1:  # a longer one follows the type
            length = int.from_bytes(head[8:])
        if length < 8:
            return False
        position += length
        types.add(head[4:8])
    return position == size and {b"moov", b"mdat"} <= types
