"""Clients of the orchestrator."""

from corestage.client.asynchronous import AsyncClient
from corestage.client.blocking import Client
from corestage.client.calls import InputWarning, Output, TruncatedWarning
from corestage.client.speaker import Speaker
from corestage.records.events import Played, SpeechStarted, TurnReport
from corestage.records.info import ServerInfo, StageStatus
from corestage.records.job import Job

__all__ = [
    "AsyncClient",
    "Client",
    "InputWarning",
    "Job",
    "Output",
    "Played",
    "ServerInfo",
    "Speaker",
    "SpeechStarted",
    "StageStatus",
    "TruncatedWarning",
    "TurnReport",
]
