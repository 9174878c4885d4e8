"""Clients of the orchestrator."""

from corestage.client.asynchronous import AsyncClient
from corestage.client.blocking import Client
from corestage.client.calls import InputWarning, Output, TruncatedWarning
from corestage.info import ServerInfo
from corestage.jobs.record import Job

__all__ = [
    "AsyncClient",
    "Client",
    "InputWarning",
    "Job",
    "Output",
    "ServerInfo",
    "TruncatedWarning",
]
