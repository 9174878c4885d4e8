"""What is known of one stage. Its supervisor keeps this up to date, and requests wait on it."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal, TypeAlias

from corestage.deployment.blueprint import StagePlan
from corestage.records.info import public_name
from corestage.server.connection import StageConnection
from corestage.server.placement import Placement
from corestage_runtime.machine.topology import machine_id
from corestage_stages import Unavailable

State: TypeAlias = Literal[
    "starting", "ready", "restarting", "unloaded", "loading", "unreachable", "failed"
]


class StageHandle:
    def __init__(self, plan: StagePlan, address: str, placement: Placement | None) -> None:
        """A stage without a placement runs elsewhere."""
        self.plan, self.placement, self.info = plan, placement, plan.info
        self.connection = StageConnection(
            address, plan.server.security_at(address), bool(placement)
        )
        self.state: State = "unloaded" if plan.config.lazy else "starting"
        self.trouble = ""
        """Why it is out of service."""
        self.described = False
        """Its `info` has its voices and languages."""
        self.pid: int | None = None
        self.users, self.last_used = 0, time.monotonic()
        self.holders = 0
        """Open requests whose pipelines have it, whether or not they are using it just now."""
        self.retired = False
        """New requests no longer find it, and it runs only while older ones need it."""
        self.on_wanted: Callable[[], None] = lambda: None
        self.failed_loads = 0
        self.load = 0.0
        """The share of a replica's time that a real-time stream takes, as it last reported."""
        self.replicas, self.lost_calls = 1, 0
        self.machine, self.cpus = machine_id(), placement.cpus if placement else ()
        self._changed = asyncio.Event()

    @property
    def name(self) -> str:
        return self.plan.name

    @property
    def serving(self) -> bool:
        """A request that came now would be served, though it might wait for the stage to load."""
        return self.state in ("ready", "unloaded", "loading")

    @property
    def idle(self) -> bool:
        return not (self.users or self.holders)

    @property
    def needed(self) -> bool:
        return not (self.retired and self.idle)

    def answers_to(self, model: str) -> bool:
        return model in (self.name, self.info.model, public_name(self.info.model))

    def shares_cores_with(self, other: "StageHandle") -> bool:
        near = self.machine == other.machine
        return other is self or (near and not set(self.cpus).isdisjoint(other.cpus))

    def become(self, state: State, trouble: str = "") -> None:
        self.state, self.trouble = state, trouble
        self._notify()

    def fail_to_load(self, trouble: str) -> None:
        """Those who wait are refused, and the next request tries again."""
        self.failed_loads += 1
        self.become("unloaded", trouble)

    def retire(self) -> None:
        self.retired = True
        self._notify()

    def lost_a_call(self) -> None:
        self.lost_calls += 1
        self._notify()

    @contextmanager
    def wanted(self) -> Iterator[None]:
        """Has the stage loaded, and keeps it so."""
        self.users += 1
        self.on_wanted()
        self._notify()
        try:
            yield
        finally:
            self.users, self.last_used = self.users - 1, time.monotonic()
            self._notify()

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keeps it from being stopped by a reload or evicted, but does not have it loaded."""
        self.holders += 1
        try:
            yield
        finally:
            self.holders -= 1
            if self.retired:
                self._notify()

    async def until(self, condition: Callable[[], object]) -> None:
        """Wait for a condition on the state, the users or the lost calls."""
        while not condition():
            await self._changed.wait()

    async def until_ready(self) -> None:
        failures, coming = self.failed_loads, ("unloaded", "loading")
        await self.until(lambda: self.state not in coming or self.failed_loads > failures)
        if self.state in coming:
            raise Unavailable(f"stage {self.name!r} could not be loaded: {self.trouble}")
        if self.state != "ready":
            cause = f" ({self.trouble})" if self.trouble else ""
            raise Unavailable(f"stage {self.name!r} is {self.state}{cause}; try again shortly")

    def _notify(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()
