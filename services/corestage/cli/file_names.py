"""Names for the files that commands make."""

import re
from datetime import UTC, datetime
from itertools import count
from pathlib import Path


def slug(name: str) -> str:
    """One safe part of a path."""
    return re.sub(r"[^\w.-]+", "_", name)[:60].strip("._") or "unnamed"


def fresh_path(folder: Path, tag: str = "", suffix: str = "") -> Path:
    """`folder/<timestamp>[_tag]<suffix>`, and never one that an earlier run has."""
    stem = datetime.now(UTC).strftime("%Y%m%dT%H%M%SZ") + (f"_{slug(tag)}" if tag else "")
    paths = (folder / f"{stem}{f'-{n}' if n else ''}{suffix}" for n in count())
    return next(path for path in paths if not path.exists())
