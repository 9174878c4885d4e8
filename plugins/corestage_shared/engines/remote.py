"""A stage whose sessions only wait for an HTTP server."""

from collections.abc import Sequence
from typing import Any

from corestage_runtime import LockstepStage
from corestage_shared.engines.client import EngineClient
from corestage_stages import State, Step

_POLL_TIMEOUT = 0.02  # seconds for which a step waits for the server


class RemoteStage(LockstepStage):
    max_batch = 256  # the server does the batching
    client: EngineClient

    def step(self, sessions: Sequence[Any]) -> list[Step]:
        self.client.updated.clear()
        steps = super().step(sessions)
        stuck = (State.RUNNING, State.BLOCKED)
        if all(step.state in stuck and not (step.outputs or step.error) for step in steps):
            self.client.updated.wait(_POLL_TIMEOUT)
        return steps
