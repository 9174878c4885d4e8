"""Keep the stages' memory within `memory_bytes`, by evicting models that were loaded on demand."""

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence

from corestage.deployment.blueprint import Blueprint
from corestage.inventory.sizes import PROCESS_BYTES, format_size
from corestage.server.process import resident_bytes
from corestage.server.stage import StageHandle
from corestage_runtime.machine.memory import available_bytes
from corestage_stages import Unavailable

_DEFAULT_SHARE = 0.8  # of the memory that is available as the server starts
_LOOK_EVERY = 0.05  # seconds, while a stage waits for room


class MemoryBudget:
    """Every stage counts against it, but the config's own are neither refused nor evicted."""

    def __init__(self, stages: Callable[[], Sequence[StageHandle]]) -> None:
        self._stages = stages
        self._default = int(_DEFAULT_SHARE * available_bytes())
        self._limit, self._wait_seconds = 0, 0.0
        self._reserved: dict[StageHandle, int] = {}
        self._measured: dict[tuple[str, str, str], int] = {}
        self._deciding = asyncio.Lock()

    def configure(self, blueprint: Blueprint) -> None:
        server = blueprint.server
        self._limit = server.memory_bytes or (self._default if server.load_on_demand else 0)
        self._wait_seconds = blueprint.limits.queue_seconds

    async def reserve(self, stage: StageHandle) -> None:
        """Wait until there is room to load it. Raises `Unavailable` if none can be made."""
        deadline = time.monotonic() + self._wait_seconds
        while self._admits(stage) and not await self._try_to_reserve(stage):
            if time.monotonic() > deadline:
                raise Unavailable(
                    f"the memory budget of {format_size(self._limit)} had no room for "
                    f"{self._wait_seconds:g} s, as the models in it were busy"
                )
            await asyncio.sleep(_LOOK_EVERY)

    async def loaded(self, stage: StageHandle) -> None:
        """From now on it counts for what it really takes."""
        if self._admits(stage) and stage.pid:
            async with self._deciding:
                self._measured[_key(stage)] = await asyncio.to_thread(resident_bytes, stage.pid)
                self.release(stage)

    def release(self, stage: StageHandle) -> None:
        self._reserved.pop(stage, None)

    async def trim(self) -> None:
        """A model may take more than was expected, or grow."""
        async with self._deciding:
            if self._limit:
                self._evict_for(0, await self._usage())

    def _admits(self, stage: StageHandle) -> bool:
        return bool(self._limit) and stage.plan.origin != "config"

    async def _try_to_reserve(self, stage: StageHandle) -> bool:
        """For all of its model's stages at once, or two models could each get half and wait."""
        async with self._deciding:
            if stage in self._reserved:
                return True
            usage = await self._usage()
            coming = [s for s in self._model_of(stage) if s.state in ("starting", "loading")]
            needs = {s: self._expected(s) for s in (stage, *coming) if not usage.get(s)}
            needed = sum(needs.values())
            kept = sum(size for s, size in usage.items() if not (s.plan.on_demand or s.retired))
            if kept + needed > self._limit:
                raise Unavailable(
                    f"it needs about {format_size(needed)}, and the models that stay loaded take "
                    f"{format_size(kept)} of the memory budget of {format_size(self._limit)}; "
                    "unload one, or raise memory_bytes"
                )
            if sum(usage.values()) + needed > self._limit:
                if stage.plan.on_demand and not stage.users:  # its request has failed or left
                    stage.become("unloaded")
                    raise Unavailable("is no longer wanted")
                self._evict_for(needed, usage)
                return False  # until their processes have ended
            self._reserved |= needs
            return True

    def _evict_for(self, needed: int, usage: Mapping[StageHandle, int]) -> None:
        def excess() -> int:
            staying = (size for stage, size in usage.items() if stage.state != "unloaded")
            return sum(staying) + needed - self._limit

        loaded = [stage for stage in usage if stage.plan.on_demand and stage.state == "ready"]
        for oldest in sorted(loaded, key=lambda stage: stage.last_used):
            model = [stage for stage in self._model_of(oldest) if stage.plan.on_demand]
            if excess() > 0 and all(stage.idle for stage in model):
                for stage in model:
                    if stage.state == "ready":
                        stage.become("unloaded")

    def _model_of(self, stage: StageHandle) -> list[StageHandle]:
        model = stage.plan.config.model
        return [other for other in self._stages() if other.plan.config.model == model]

    def _expected(self, stage: StageHandle) -> int:
        return self._measured.get(_key(stage)) or stage.plan.size_bytes + PROCESS_BYTES

    async def _usage(self) -> dict[StageHandle, int]:
        pids = {stage: stage.pid for stage in self._stages() if stage.pid}
        usage = await asyncio.to_thread(lambda: {s: resident_bytes(pid) for s, pid in pids.items()})
        return usage | {s: max(size, usage.get(s, 0)) for s, size in self._reserved.items()}


def _key(stage: StageHandle) -> tuple[str, str, str]:
    return stage.info.model, stage.info.kind, stage.info.precision
