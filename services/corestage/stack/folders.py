"""Where a server keeps what outlasts it."""

from pathlib import Path

from corestage.deployment.config import ServerConfig
from corestage.jobs.store import default_folder


def jobs_folder(server: ServerConfig) -> Path:
    return Path(server.jobs or default_folder())


def voices_folder(server: ServerConfig) -> Path:
    return jobs_folder(server).parent / "voices"
