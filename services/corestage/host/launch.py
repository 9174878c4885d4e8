"""What a stage process is told when it starts. Only the standard library may be imported here."""

import json
from dataclasses import asdict, dataclass

from corestage.host.guest import python_command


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
    address: str
    cpus: list[int]
    threads: int
    memory_node: int | None
    shares_cores: bool
    background: bool
    parent: int | None
    """The supervisor, which the process must not outlive. It reads our standard output."""
    claims: str | None
    """The file through which the stages on these cores give way to each other."""
    python: str | None
    security: dict[str, str | None] | None
    drain_seconds: float
    log_format: str

    def command(self) -> list[str]:
        return [*python_command(self.python, "corestage.host"), json.dumps(asdict(self))]
