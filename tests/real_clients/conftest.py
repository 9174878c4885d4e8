"""Other people's clients, unchanged but for the address. `make test-clients` installs them.

Their pins exclude ours, so each runs as a program in an environment that build.sh has made.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).parent / "programs"
NO_TELEMETRY = {"OPENAI_AGENTS_DISABLE_TRACING": "1", "OTEL_SDK_DISABLED": "true"}


@pytest.fixture(scope="session")
def environments():
    return Path(os.environ.get("CORESTAGE_CLIENT_ENVIRONMENTS", sys.prefix))


@pytest.fixture(scope="session")
def client_program(environments):
    """Runs programs/NAME.py against a server, and gives the JSON on its last line of output."""

    def run(name, server, *arguments):
        command = [environments / "clients/bin/python", PROGRAMS / f"{name}.py", *arguments]
        address = {"OPENAI_BASE_URL": f"{server.url}/v1", "OPENAI_API_KEY": "none"}
        how = {"stdout": subprocess.PIPE, "text": True, "check": True, "timeout": 280}
        ended = subprocess.run(
            list(map(str, command)), env=os.environ | NO_TELEMETRY | address, **how
        )
        return json.loads(ended.stdout.splitlines()[-1])

    return run
