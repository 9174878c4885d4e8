"""What a stage process is told when it starts."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Launch:
    name: str
    plugin: str
    kind: str
    model: str
    precision: str
    options: dict[str, str]
    settings: dict[str, str]
    step_timeout: float
    load_timeout: float
    address: str
    threads: int
    shares_cores: bool
    background: bool
    supervised: bool
    """A supervisor reads our standard output. Otherwise the stage runs by itself."""
    claims: str | None
    """The file through which the stages on these cores give way to each other."""
    security: dict[str, str | None] | None
    drain_seconds: float
    log_format: str
