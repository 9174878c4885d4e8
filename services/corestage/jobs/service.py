"""The gRPC calls for jobs."""

from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor

from corestage.jobs.runner import Jobs
from corestage.orchestrator.router import Router
from corestage.orchestrator.service import chain_for
from corestage.v1 import jobs_pb2 as pb
from corestage.wire import codec
from corestage.wire.endpoint import JOB_CALLS
from corestage.wire.status import errors_as_status
from corestage_stages import InvalidRequest, Overloaded

_Call = grpc.aio.ServicerContext[Any, Any]

_MOST_INPUT_BYTES = 64 << 20


@dataclass(frozen=True)
class JobService:
    router: Router
    jobs: Jobs

    def handlers(self) -> dict[MethodDescriptor, Callable[..., Any]]:
        handlers = (self._submit, self._list, self._watch, self._fetch, self._cancel)
        return dict(zip(JOB_CALLS.values(), handlers, strict=True))

    async def _submit(self, messages: AsyncIterator[Any], call: _Call) -> pb.SubmitJobResponse:
        async with errors_as_status(call):
            received, size = [], 0
            async for message in messages:
                if (size := size + message.ByteSize() + 100) > _MOST_INPUT_BYTES:
                    raise Overloaded(f"a job's input may have {_MOST_INPUT_BYTES >> 20} MiB")
                received.append(message)
            if not received:
                raise InvalidRequest("the stream ended before its first message")
            chain = chain_for(self.router, "generate", received[0])
            job = await self.jobs.submit(chain, list(filter(None, map(codec.unpack, received))))
            return pb.SubmitJobResponse(job=codec.pack_job(job))

    async def _list(self, _: object, call: _Call) -> pb.ListJobsResponse:
        async with errors_as_status(call):
            return pb.ListJobsResponse(jobs=map(codec.pack_job, self.jobs.all()))

    async def _watch(self, asked: pb.WatchJobRequest, call: _Call) -> None:
        async with errors_as_status(call):
            async for job, preview in self.jobs.watch(asked.id):
                picture = vars(preview) if preview else None
                await call.write(pb.WatchJobResponse(job=codec.pack_job(job), preview=picture))

    async def _fetch(self, asked: pb.FetchJobRequest, call: _Call) -> None:
        async with errors_as_status(call):
            for piece in codec.pieces(await self.jobs.fetch(asked.id)):
                await call.write(pb.FetchJobResponse(media=vars(piece)))

    async def _cancel(self, asked: pb.CancelJobRequest, call: _Call) -> pb.CancelJobResponse:
        async with errors_as_status(call):
            return pb.CancelJobResponse(job=codec.pack_job(await self.jobs.cancel(asked.id)))
