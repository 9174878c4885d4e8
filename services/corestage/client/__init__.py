"""Clients of the orchestrator."""

from corestage.client.asynchronous import AsyncClient
from corestage.client.blocking import Client
from corestage.client.calls import InputWarning, Output, TruncatedWarning
from corestage.client.speaker import Speaker
from corestage.records.events import (
    Cancel,
    Clear,
    Commit,
    Committed,
    Played,
    ReplyEnded,
    ReplyStarted,
    Respond,
    SpeechStarted,
    TurnReport,
    Update,
)
from corestage.records.info import ModelStatus, ServerInfo, StageChanges, StageStatus
from corestage.records.job import Job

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
