"""What is known of a job."""

from dataclasses import dataclass, field
from typing import Literal

from corestage_stages import Progress


@dataclass(frozen=True, kw_only=True)
class Job:
    id: str
    state: Literal["running", "done", "failed", "cancelled"] = "running"
    """A job that waits for its turn is running."""
    model: str
    prompt: str
    """Its first 200 characters."""
    created_seconds: float
    """Since 1970, like `ended_seconds`."""
    ended_seconds: float = 0
    error: str = ""
    mime_type: str = ""
    progress: Progress | None = None
    options: dict[str, str] = field(default_factory=dict)
