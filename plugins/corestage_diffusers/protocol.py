"""What the stage and its ranks say to each other.

A rank is started with a `RankConfig`, and sends READY once it has loaded. Rank 0 is then sent one
`RenderRequest` at a time, and perhaps CANCEL. It answers with items or a refusal, and then DONE.
"""

from dataclasses import dataclass, field

from corestage_stages import CorestageError

READY, DONE, CANCEL = "ready", "done", "cancel"


@dataclass(frozen=True)
class RankConfig:
    model: str
    precision: str
    compiled: bool
    rank: int
    threads: int
    # The next four are inherited descriptors.
    channel: int
    """To the stage."""
    peers: list[int]
    """For rank 0, to each of the others; for those, to rank 0."""
    shared_memory: int
    semaphores: list[int]
    settings: dict[str, str] = field(default_factory=dict)
    """The stage's."""


@dataclass(frozen=True)
class Failure:
    """The last message of a rank that cannot go on."""

    error: CorestageError
