"""Where a server is found, and what it says of itself."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import PurePath

from corestage_stages import Description

GRPC_PORT = 50051
DEFAULT_SERVER = f"127.0.0.1:{GRPC_PORT}"


def public_name(model: str) -> str:
    """A folder goes by its last part."""
    return PurePath(model).name if model.startswith("/") else model


@dataclass(frozen=True, kw_only=True)
class StageInfo:
    name: str
    kind: str
    plugin: str
    model: str
    precision: str
    options: Mapping[str, str]
    """Each request option that it reads, with a line of help."""
    description: Description = field(default_factory=Description)
    """Empty until the stage has been ready."""


@dataclass(frozen=True, kw_only=True)
class ServerInfo:
    stages: Mapping[str, StageInfo]
    pipelines: Mapping[str, tuple[str, ...]]


@dataclass(frozen=True, kw_only=True)
class StageStatus:
    """One stage, now. `StageStatus` in orchestrator.proto explains the fields."""

    name: str
    kind: str
    model: str
    state: str
    pid: int | None
    cpus: tuple[int, ...]
    background: bool
    memory_bytes: int
    active: int
    queued: int
    load: float
    restarts: int
    replicas: int


@dataclass(frozen=True, kw_only=True)
class ModelStatus:
    """One model, now. `ModelStatus` in models.proto explains the fields."""

    model: str
    job: str
    state: str
    size_bytes: int
    memory_bytes: int
    stages: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class StageChanges:
    """What a load, an unload or a reload did. A stage that was replaced is in both."""

    started: tuple[str, ...] = ()
    stopped: tuple[str, ...] = ()

    def __str__(self) -> str:
        groups = {
            "started": [name for name in self.started if name not in self.stopped],
            "replaced": [name for name in self.started if name in self.stopped],
            "stopped": [name for name in self.stopped if name not in self.started],
        }
        told = [f"{what} {', '.join(names)}" for what, names in groups.items() if names]
        return "; ".join(told) or "no stage changed"
