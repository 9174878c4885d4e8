"""A stage whose work an engine does: one that it starts, or one at a URL."""

import secrets
import time
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

from corestage_runtime import Watchdog
from corestage_shared.engines.client import EngineClient, read_key
from corestage_shared.engines.process import EngineProcess, free_ports
from corestage_shared.engines.remote import RemoteStage
from corestage_stages import InvalidRequest, Progress, StageSpec, State, Step, Unavailable

# All in seconds.
_ASK_EVERY = 10.0
_ANSWER_WITHIN = 120.0  # a background engine may be starved for a while
_START_WITHIN = 3600.0


class EngineStage(RemoteStage):
    engine: ClassVar[str]

    def __init__(self, spec: StageSpec) -> None:
        given = spec.settings
        if ("url" in given) == ("environment" in given):
            raise InvalidRequest(f"give {self.engine} one of the settings environment and url")
        self.process: EngineProcess | None = None
        self._watchdog: Watchdog | None = None
        self._frozen = ""  # the watchdog's finding
        if "url" in given:
            unread = given.keys() - {"url", "api_key_file"} | {spec.precision} - {"", "auto"}
            if unread:
                raise InvalidRequest(f"{min(unread)} cannot change an engine that already runs")
            file = given.get("api_key_file")
            url, key = given["url"], read_key(file) if file else ""
        elif "api_key_file" in given:
            raise InvalidRequest("api_key_file is for an engine at a url")
        else:
            ports, key = free_ports(3), secrets.token_hex()
            self.process, url = self.start(spec, ports, key), f"http://127.0.0.1:{ports[0]}"
            self._watchdog = Watchdog({self.engine: self.process.pid}, spec.step_timeout)
        root = url.rstrip("/").removesuffix("/v1")
        printed = self.process.errors if self.process else list
        self.client = EngineClient(self.engine, root, key, printed=printed)
        self._wait_until_healthy()
        self.client.printed()  # what it got over while starting is the cause of nothing later

    @abstractmethod
    def start(self, spec: StageSpec, ports: Sequence[int], key: str) -> EngineProcess:
        """It is to listen on the first of the ports, and may use the rest."""

    def step(self, sessions: Sequence[Any]) -> list[Step]:
        steps = super().step(sessions)
        self._watch(steps)
        if self._frozen:
            return [Step(error=Unavailable(self._frozen)) for _ in sessions]
        return steps

    def check(self) -> None:
        if self._frozen:
            raise Unavailable(self._frozen)
        if self.process and (ending := self.process.ending()):
            # This goes into the log, and an error's message may quote a prompt.
            kinds = [error.partition(":")[0] for error in self.process.errors()[-1:]]
            raise Unavailable(f"{self.engine} has stopped: {'; '.join([ending, *kinds])}")
        if self._health.done():
            self._health.result()
            if time.monotonic() > self._asked + _ASK_EVERY:
                self._ask()

    def close(self) -> None:
        if self.process:
            self.process.stop()

    def _watch(self, steps: Sequence[Step]) -> None:
        """An engine answers its health check from another process than the one that computes."""
        if not self._watchdog or self._frozen:
            return
        # A request that has only just arrived gives progress too, so that shows nothing.
        if any(not isinstance(item, Progress) for step in steps for item in step.outputs):
            self._watchdog.reset()
        elif any(step.state is State.RUNNING and not step.error for step in steps):
            self._frozen = self._watchdog.poll()

    def _ask(self) -> None:
        self._asked = time.monotonic()
        self._health = self.client.send("GET", "/health", timeout=_ANSWER_WITHIN)

    def _wait_until_healthy(self) -> None:
        """One at a URL is waited for only briefly: the address may be wrong."""
        deadline = time.monotonic() + (_START_WITHIN if self.process else _ASK_EVERY)
        while True:
            self._ask()
            if not (trouble := self._health.exception()):
                return
            if self.process and (ending := self.process.ending()):
                causes = "; ".join([ending, *self.process.errors()[:3]])
                raise Unavailable(f"{self.engine} did not start: {causes}")
            if time.monotonic() > deadline:
                raise trouble
            time.sleep(0.5)
