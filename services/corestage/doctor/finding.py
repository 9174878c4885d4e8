"""What a check says."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    level: Literal["ok", "warning", "problem"]
    """With a warning the server runs, though worse than it could. With a problem it may not."""
    topic: str
    text: str
    advice: str = ""
