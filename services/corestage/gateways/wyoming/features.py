"""What the config turns on, beyond speaking and transcribing."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Features:
    streaming: bool = False
    """Send the transcript so far. A client cannot ask for that, and an older one may expect the
    whole transcript to be the only reply."""
    chat: bool = False
    """Answer a `transcript` as a conversation agent."""
