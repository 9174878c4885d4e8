"""Clients of the orchestrator."""

from corestage.client.asynchronous import AsyncClient
from corestage.client.blocking import Client
from corestage.client.calls import Output, TruncatedWarning
from corestage.info import ServerInfo

__all__ = ["AsyncClient", "Client", "Output", "ServerInfo", "TruncatedWarning"]
