"""The text files that users give the bench commands."""

from pathlib import Path

from corestage_stages import InvalidRequest


def numbered_lines(path: Path) -> dict[int, str]:
    """Those that are not blank, stripped."""
    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    except UnicodeError:
        raise InvalidRequest(f"{path} is not UTF-8 text") from None
    return {number: line.strip() for number, line in enumerate(lines, 1) if line.strip()}
