"""Run jobs: each is a chain that the orchestrator runs for no caller."""

import asyncio
import time
from collections.abc import AsyncIterable, AsyncIterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any
from uuid import uuid4

from corestage.jobs.store import JobStore
from corestage.orchestrator.chain import Chain
from corestage.records.job import Job
from corestage.wire.status import explain
from corestage.wire.tasks import stop
from corestage_stages import CorestageError, InvalidRequest, Item, Media, Overloaded, Progress, Text

_MOST_RUNNING = 32
_MOST_INPUT_BYTES = 64 << 20
_RETRY_AFTER = 60  # seconds
_ACCEPTED_AFTER = 2.0  # seconds without a refusal
_WATCH_EVERY = 0.25  # seconds


@dataclass(eq=False)
class _Running:
    job: Job
    task: asyncio.Task[None] = field(init=False)
    answered: asyncio.Event = field(default_factory=asyncio.Event)
    error: Exception | None = None
    preview: Media | None = None
    result: bytearray = field(default_factory=bytearray)

    async def take(self, item: Item, stage: str) -> None:
        self.answered.set()
        if isinstance(item, Progress):
            self.job = replace(self.job, progress=item)
        elif isinstance(item, Media) and item.preview:
            self.preview = item
        elif isinstance(item, Media):
            self.result += item.data
            self.job = replace(self.job, mime_type=item.mime_type)


class Jobs:
    def __init__(self, store: JobStore) -> None:
        self.store = store
        self._running: dict[str, _Running] = {}

    async def submit(self, chain: Chain, inputs: AsyncIterable[Item]) -> Job:
        """A request that the stage refuses at once fails here."""
        items, size = [], 0
        async for item in inputs:
            size += 100 + len(item.data if isinstance(item, Media) else str(item))
            if size > _MOST_INPUT_BYTES:
                raise Overloaded(f"a job's input may have {_MOST_INPUT_BYTES >> 20} MiB")
            items.append(item)
        if len(self._running) >= _MOST_RUNNING:
            cause = f"{_MOST_RUNNING} jobs are running; try again when one has ended"
            raise Overloaded(cause, retry_after=_RETRY_AFTER)
        self.store.all()  # expires old ones
        prompt = "".join(item.text for item in items if isinstance(item, Text))[:200]
        id, last = uuid4().hex[:12], chain.hops[-1]
        job = Job(id=id, model=last.link.info.model, prompt=prompt, created_seconds=time.time())
        running = _Running(replace(job, options=dict(last.request.options)))
        running.task = asyncio.create_task(self._run(running, replace(chain, patient=True), items))
        self._running[id] = running
        with suppress(TimeoutError):
            await asyncio.wait_for(running.answered.wait(), _ACCEPTED_AFTER)
        if running.error:
            self.store.delete(job)
            raise running.error
        return running.job

    def get(self, id: str) -> Job:
        return self._running[id].job if id in self._running else self.store.get(id)

    def all(self) -> list[Job]:
        return [self._running[j.id].job if j.id in self._running else j for j in self.store.all()]

    async def watch(self, id: str) -> AsyncIterator[tuple[Job, Media | None]]:
        """The job now and at each change, with any new preview."""
        told, shown = None, None
        while not told or told.state == "running":
            await asyncio.sleep(_WATCH_EVERY if told else 0)
            job, running = self.get(id), self._running.get(id)
            preview = running.preview if running and running.preview is not shown else None
            if job != told or preview:
                yield job, preview
            told, shown = job, preview or shown

    def finished(self, id: str) -> Job:
        """A job that has a result."""
        if (job := self.get(id)).state != "done":
            cause = f": {job.error}" if job.error else ""
            raise InvalidRequest(f"job {job.id} has no result, as it is {job.state}{cause}")
        return job

    async def fetch(self, id: str) -> Media:
        job = self.finished(id)
        return Media(await asyncio.to_thread(self.store.result(job).read_bytes), job.mime_type)

    async def cancel(self, id: str) -> Job:
        if (running := self._running.get(id)) and running.job.state == "running":
            self._end(running, state="cancelled")
            await stop(running.task)
        if (job := self.get(id)).state == "running":
            raise InvalidRequest(f"job {job.id} is run by another server")
        return job

    async def close(self) -> None:
        await stop(*(running.task for running in self._running.values()))

    async def _run(self, running: _Running, chain: Chain, items: Sequence[Item]) -> None:
        try:
            with self.store.running(running.job):
                try:
                    await chain.run(items, running.take)
                    await asyncio.to_thread(self.store.save_result, running.job, running.result)
                    self._end(running, state="done")
                except Exception as error:
                    self._end(running, state="failed", error=explain(error))
                    raise
        except Exception as error:
            running.error = (
                error if isinstance(error, CorestageError) else CorestageError(explain(error))
            )
        finally:
            del self._running[running.job.id]
            running.answered.set()

    def _end(self, running: _Running, **how: Any) -> None:
        running.job = replace(running.job, ended_seconds=time.time(), progress=None, **how)
        self.store.save(running.job)
