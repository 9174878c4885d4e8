"""The gRPC calls for jobs."""

from collections.abc import AsyncIterable, AsyncIterator
from dataclasses import dataclass
from typing import Any

from corestage.gateways.grpc.pipelines import chain_for
from corestage.jobs.runner import Jobs
from corestage.orchestrator.limits import Patience
from corestage.orchestrator.router import Router
from corestage.v1 import jobs_pb2 as pb
from corestage.wire import codec
from corestage.wire.endpoint import Call, Handlers
from corestage.wire.methods import JOB_CALLS
from corestage.wire.tasks import first_of
from corestage_stages import InvalidRequest, Item


async def _items(message: Any, rest: AsyncIterator[Any]) -> AsyncIterator[Item]:
    while message is not None:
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
        async def submit(messages: AsyncIterator[Any]) -> pb.SubmitJobResponse:
            if (first := await anext(messages, None)) is None:
                raise InvalidRequest("the stream ended before its first message")
            chain = chain_for(self.router, "generate", first)
            job = await self.jobs.submit(chain, _items(first, messages))
            return pb.SubmitJobResponse(job=codec.pack_job(job))

        patience = Patience(self.router.limits)
        return await first_of(submit(patience.read(messages)), patience.run_out())

    async def _list(self, *_: object) -> pb.ListJobsResponse:
        return pb.ListJobsResponse(jobs=map(codec.pack_job, self.jobs.all()))

    async def _watch(self, asked: pb.WatchJobRequest, call: Call) -> None:
        async for job, preview in self.jobs.watch(asked.id):
            picture = vars(preview) if preview else None
            await call.write(pb.WatchJobResponse(job=codec.pack_job(job), preview=picture))

    async def _fetch(self, asked: pb.FetchJobRequest, call: Call) -> None:
        for piece in codec.pieces(await self.jobs.fetch(asked.id)):
            await call.write(pb.FetchJobResponse(media=vars(piece)))

    async def _cancel(self, asked: pb.CancelJobRequest, _: Call) -> pb.CancelJobResponse:
        return pb.CancelJobResponse(job=codec.pack_job(await self.jobs.cancel(asked.id)))
