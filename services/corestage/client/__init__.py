"""Clients of the orchestrator."""

from corestage.client.asynchronous import AsyncClient
from corestage.client.blocking import Client
from corestage.client.calls import InputWarning, Output, TruncatedWarning
from corestage.client.speaker import Speaker
from corestage.conversation.events import Played, SpeechStarted, TurnReport
from corestage.info import ServerInfo, StageStatus
from corestage.jobs.record import Job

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
