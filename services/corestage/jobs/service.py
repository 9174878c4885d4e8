"""The gRPC calls for jobs. Each job is a chain that the orchestrator runs for no caller."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from uuid import uuid4

import grpc
from google.protobuf.descriptor import MethodDescriptor

from corestage.jobs.record import Job
from corestage.jobs.store import JobStore
from corestage.orchestrator.chain import Chain
from corestage.orchestrator.link import Link
from corestage.orchestrator.service import OrchestratorService
from corestage.v1 import jobs_pb2 as pb
from corestage.v1 import stream_pb2
from corestage.wire import codec
from corestage.wire.duplex import stop
from corestage.wire.endpoint import JOB_CALLS
from corestage.wire.status import errors_as_status, explain
from corestage_stages import CorestageError, InvalidRequest, Item, Media, Overloaded, Progress, Text

_Call = grpc.aio.ServicerContext[Any, Any]

_MOST_RUNNING = 32
_MOST_INPUT_BYTES = 64 << 20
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


class JobService:
    def __init__(self, front: OrchestratorService, store: JobStore) -> None:
        self._front, self._store = front, store
        self._running: dict[str, _Running] = {}

    def handlers(self) -> dict[MethodDescriptor, Callable[..., Any]]:
        handlers = (self._submit, self._list, self._watch, self._fetch, self._cancel)
        return dict(zip(JOB_CALLS.values(), handlers, strict=True))

    async def close(self) -> None:
        await stop(*(running.task for running in self._running.values()))

    async def _submit(self, messages: AsyncIterator[Any], call: _Call) -> pb.SubmitJobResponse:
        async with errors_as_status(call):
            received, size = [], 0
            async for message in messages:
                if (size := size + message.ByteSize() + 100) > _MOST_INPUT_BYTES:
                    raise Overloaded(f"a job's input may have {_MOST_INPUT_BYTES >> 20} MiB")
                received.append(message)
            if not received:
                raise InvalidRequest("the stream ended before its first message")
            if len(self._running) >= _MOST_RUNNING:
                raise Overloaded(f"{_MOST_RUNNING} jobs are running; try again when one has ended")
            self._store.all()  # expires old ones
            links = self._front.route(received[0].route, "GenerateMedia")
            items = list(filter(None, map(codec.unpack, received)))
            prompt = "".join(item.text for item in items if isinstance(item, Text))[:200]
            id, model = uuid4().hex[:12], links[-1].info.model
            running = _Running(Job(id=id, model=model, prompt=prompt, created_seconds=time.time()))
            running.task = asyncio.create_task(self._run(running, links, received[0].start, items))
            self._running[id] = running
            answered = asyncio.create_task(running.answered.wait())
            await asyncio.wait([answered], timeout=_ACCEPTED_AFTER)
            await stop(answered)
            if running.error:
                raise running.error
            return pb.SubmitJobResponse(job=codec.pack_job(running.job))

    async def _run(
        self, running: _Running, links: Sequence[Link], start: stream_pb2.Start, items: list[Item]
    ) -> None:
        async def inputs() -> AsyncIterator[Item]:
            while items:
                yield items.pop(0)

        try:
            with self._store.running(running.job):
                try:
                    await Chain(links, start, running.take).run(inputs())
                    await asyncio.to_thread(self._store.save_result, running.job, running.result)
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
        self._store.save(running.job)

    def _get(self, id: str) -> Job:
        return self._running[id].job if id in self._running else self._store.get(id)

    async def _list(self, _: object, call: _Call) -> pb.ListJobsResponse:
        async with errors_as_status(call):
            jobs = (
                self._running[j.id].job if j.id in self._running else j for j in self._store.all()
            )
            return pb.ListJobsResponse(jobs=map(codec.pack_job, jobs))

    async def _watch(self, asked: pb.WatchJobRequest, call: _Call) -> None:
        async with errors_as_status(call):
            told, shown = None, None
            while not told or told.state == "running":
                await asyncio.sleep(_WATCH_EVERY if told else 0)
                job, running = self._get(asked.id), self._running.get(asked.id)
                preview = running.preview if running and running.preview is not shown else None
                if job != told or preview:
                    picture = vars(preview) if preview else None
                    await call.write(pb.WatchJobResponse(job=codec.pack_job(job), preview=picture))
                told, shown = job, preview or shown

    async def _fetch(self, asked: pb.FetchJobRequest, call: _Call) -> None:
        async with errors_as_status(call):
            if (job := self._get(asked.id)).state != "done":
                cause = f": {job.error}" if job.error else ""
                raise InvalidRequest(f"job {job.id} has no result, as it is {job.state}{cause}")
            data = await asyncio.to_thread(self._store.result(job).read_bytes)
            for piece in codec.pieces(Media(data, job.mime_type)):
                await call.write(pb.FetchJobResponse(media=vars(piece)))

    async def _cancel(self, asked: pb.CancelJobRequest, call: _Call) -> pb.CancelJobResponse:
        async with errors_as_status(call):
            if (running := self._running.get(asked.id)) and running.job.state == "running":
                self._end(running, state="cancelled")
                await stop(running.task)
            if (job := self._get(asked.id)).state == "running":
                raise InvalidRequest(f"job {job.id} is run by another server")
            return pb.CancelJobResponse(job=codec.pack_job(job))
