"""The gRPC calls for jobs."""

from collections.abc import AsyncIterable, AsyncIterator
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any

from corestage.gateways.grpc.pipelines import chain_for
from corestage.jobs.runner import Jobs
from corestage.orchestrator.router import Router
from corestage.v1 import jobs_pb2 as pb
from corestage.wire import codec
from corestage.wire.endpoint import Call, Handlers
from corestage.wire.limits import IdleTimer
from corestage.wire.methods import JOB_CALLS
from corestage.wire.tasks import in_background
from corestage_stages import InvalidRequest, Item


async def _items(message: Any, rest: AsyncIterator[Any]) -> AsyncIterator[Item]:
    while message is not None:
        codec.refuse_newer_item(message)
        if item := codec.unpack(message):
            yield item
        if (message := await anext(rest, None)) and message.HasField("start"):
            raise InvalidRequest("only the first message may have a start")


@dataclass(frozen=True)
class JobService:
    router: Router
    jobs: Jobs

    def handlers(self) -> Handlers:
        handlers = (self._submit, self._list, self._watch, self._fetch, self._cancel)
        return dict(zip(JOB_CALLS.values(), handlers, strict=True))

    async def _submit(self, messages: AsyncIterable[Any], _: Call) -> pb.SubmitJobResponse:
        idle = IdleTimer(self.router.limits)
        with self.router.traffic.request():
            async with aclosing(idle.read(messages)) as awaited, in_background(idle.expire()):
                if (first := await anext(awaited, None)) is None:
                    raise InvalidRequest("the stream ended before its first message")
                chain = chain_for(self.router, "generate", first)
                job = await self.jobs.submit(chain, _items(first, awaited))
        return pb.SubmitJobResponse(job=codec.pack_job(job))

    async def _list(self, *_: object) -> pb.ListJobsResponse:
        return pb.ListJobsResponse(jobs=map(codec.pack_job, await self.jobs.all()))

    async def _watch(self, asked: pb.WatchJobRequest, call: Call) -> None:
        async for job, preview in self.jobs.watch(asked.id):
            picture = vars(preview) if preview else None
            await call.write(pb.WatchJobResponse(job=codec.pack_job(job), preview=picture))

    async def _fetch(self, asked: pb.FetchJobRequest, call: Call) -> None:
        async with aclosing(self.jobs.fetch(asked.id)) as pieces:
            async for piece in pieces:
                await call.write(pb.FetchJobResponse(media=vars(piece)))

    async def _cancel(self, asked: pb.CancelJobRequest, _: Call) -> pb.CancelJobResponse:
        return pb.CancelJobResponse(job=codec.pack_job(await self.jobs.cancel(asked.id)))
