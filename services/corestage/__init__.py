"""Corestage's Python clients.

Names load on first use: a stage process imports this package before it is pinned, and numpy and
gRPC start threads.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from corestage.client import (
        AsyncClient,
        Cancel,
        Clear,
        Client,
        Commit,
        Committed,
        InputWarning,
        Job,
        ModelStatus,
        Output,
        Played,
        ReplyEnded,
        ReplyStarted,
        Respond,
        ServerInfo,
        Speaker,
        SpeechStarted,
        StageChanges,
        StageStatus,
        TruncatedWarning,
        TurnReport,
        Update,
    )

__all__ = [
    "AsyncClient",
    "Cancel",
    "Clear",
    "Client",
    "Commit",
    "Committed",
    "InputWarning",
    "Job",
    "ModelStatus",
    "Output",
    "Played",
    "ReplyEnded",
    "ReplyStarted",
    "Respond",
    "ServerInfo",
    "Speaker",
    "SpeechStarted",
    "StageChanges",
    "StageStatus",
    "TruncatedWarning",
    "TurnReport",
    "Update",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'corestage' has no attribute {name!r}")
    return getattr(import_module("corestage.client"), name)
