"""Run jobs: each is a chain that the orchestrator runs for no caller."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar
from uuid import uuid4

from corestage.jobs.store import JobStore
from corestage.orchestrator.chain import Chain
from corestage.records.job import Job
from corestage.wire.codec import MAX_PIECE_BYTES
from corestage.wire.limits import MAX_JOB_INPUT_BYTES, MAX_RUNNING_JOBS, BufferPool
from corestage.wire.status import explain
from corestage.wire.tasks import cancel_until_done, happens_within
from corestage_stages import CorestageError, InvalidRequest, Item, Media, Overloaded, Progress, Text

T = TypeVar("T")

_RETRY_AFTER = 60  # seconds
_ACCEPTED_AFTER = 2.0  # seconds without a refusal
_WATCH_EVERY = 0.25  # seconds


@dataclass(eq=False)
class _Running:
    job: Job
    task: asyncio.Task[None] = field(init=False)
    answered: asyncio.Event = field(default_factory=asyncio.Event)
    cancelled: bool = False
    ending: Job | None = None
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
    def __init__(self, store: JobStore, tasks: asyncio.TaskGroup) -> None:
        self.store, self._tasks = store, tasks
        self._running: dict[str, _Running] = {}
        self._disk = ThreadPoolExecutor(1, "jobs")  # one, so that writes keep their order

    async def submit(self, chain: Chain, inputs: AsyncIterable[Item]) -> Job:
        """A request that the stage refuses at once fails here."""
        items = await _gathered(inputs, chain.traffic.buffers)
        await self._on_disk(self.store.all)  # expires old ones
        if len(self._running) >= MAX_RUNNING_JOBS:
            cause = f"{MAX_RUNNING_JOBS} jobs are running; try again when one has ended"
            raise Overloaded(cause, retry_after=_RETRY_AFTER)
        prompt = "".join(item.text for item in items if isinstance(item, Text))[:200]
        id, last = uuid4().hex[:12], chain.hops[-1]
        job = Job(id=id, model=last.stage.info.model, prompt=prompt, created_seconds=time.time())
        running = _Running(replace(job, options=dict(last.request.options)))
        running.task = self._tasks.create_task(
            self._run(running, replace(chain, detached=True), items)
        )
        self._running[id] = running
        await happens_within(running.answered, _ACCEPTED_AFTER)
        if running.error:
            await self._on_disk(self.store.delete, job)
            raise running.error
        return running.job

    async def get(self, id: str) -> Job:
        if running := self._running.get(id):
            return running.job
        return await self._on_disk(self.store.get, id)

    async def all(self) -> list[Job]:
        jobs = {job.id: job for job in await self._on_disk(self.store.all)}
        jobs |= {id: running.job for id, running in self._running.items()}
        return sorted(jobs.values(), key=lambda job: job.created_seconds)

    async def watch(self, id: str) -> AsyncIterator[tuple[Job, Media | None]]:
        """The job now and at each change, with any new preview."""
        told, shown = None, None
        while not told or told.state == "running":
            await asyncio.sleep(_WATCH_EVERY if told else 0)
            job, running = await self.get(id), self._running.get(id)
            preview = running.preview if running and running.preview is not shown else None
            if job != told or preview:
                yield job, preview
            told, shown = job, preview or shown

    async def finished(self, id: str) -> Job:
        """A job whose result is whole."""
        if (job := await self.get(id)).state != "done":
            cause = f": {job.error}" if job.error else ""
            raise InvalidRequest(f"job {job.id} has no result, as it is {job.state}{cause}")
        await asyncio.to_thread(self.store.check_result, job)
        return job

    async def fetch(self, id: str) -> AsyncGenerator[Media, None]:
        """The result in pieces, so that a slow reader holds only one."""
        job = await self.finished(id)
        with await self._on_disk(lambda: self.store.result(job).open("rb")) as file:
            piece = await self._on_disk(file.read, MAX_PIECE_BYTES)
            while following := await self._on_disk(file.read, MAX_PIECE_BYTES):
                yield Media(piece, job.mime_type, more=True)
                piece = following
            yield Media(piece, job.mime_type)

    async def cancel(self, id: str) -> Job:
        if running := self._running.get(id):
            running.cancelled = True
            cancel_until_done(running.task)
            await asyncio.wait([running.task])
        if (job := await self.get(id)).state == "running":
            raise InvalidRequest(f"job {job.id} is run by another server")
        return job

    async def delete(self, id: str) -> Job:
        job = await self.cancel(id)
        await self._on_disk(self.store.delete, job)
        return job

    async def _run(self, running: _Running, chain: Chain, items: Sequence[Item]) -> None:
        owned = ExitStack()
        try:
            await self._on_disk(owned.enter_context, self.store.running(running.job))
            await chain.run(items, running.take)
            if not running.result:
                raise CorestageError("the pipeline gave no picture or video")
            await self._on_disk(self.store.save_result, running.job, running.result)
            await self._end(running, state="done")
        except asyncio.CancelledError:
            if running.cancelled:
                await self._end(running, state="cancelled")
            raise
        except Exception as error:
            known = isinstance(error, CorestageError)
            running.error = error if known else CorestageError(explain(error))
            await self._end(running, state="failed", error=explain(error))
        finally:
            self._disk.submit(owned.close)
            del self._running[running.job.id]
            running.answered.set()

    async def _end(self, running: _Running, **how: Any) -> None:
        """A job ends once, though it may be cancelled while that is being saved."""
        if not running.ending:
            running.ending = replace(running.job, ended_seconds=time.time(), progress=None, **how)
            await self._on_disk(self.store.end, running.ending)
            running.job = running.ending

    async def _on_disk(self, work: Callable[..., T], *arguments: object) -> T:
        """Work that has been asked for is done, even if the caller is then cancelled."""
        return await asyncio.shield(asyncio.wrap_future(self._disk.submit(work, *arguments)))


async def _gathered(inputs: AsyncIterable[Item], buffers: BufferPool) -> list[Item]:
    items = []
    with buffers.lease() as lease:
        async for item in inputs:
            lease.add(100 + len(item.data if isinstance(item, Media) else str(item)))
            if lease.size > MAX_JOB_INPUT_BYTES:
                raise Overloaded(f"a job's input may have {MAX_JOB_INPUT_BYTES >> 20} MiB")
            items.append(item)
    return items
