"""Clients of the orchestrator."""

from corestage.client.asynchronous import AsyncClient
from corestage.client.blocking import Client
from corestage.client.calls import InputWarning, Output, TruncatedWarning
from corestage.info import ServerInfo

__all__ = ["AsyncClient", "Client", "InputWarning", "Output", "ServerInfo", "TruncatedWarning"]
