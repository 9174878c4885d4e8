"""The connection to a stage. Calls go to its replicas in turn."""

import asyncio
import time

import grpc
from google.protobuf.descriptor import MethodDescriptor

from corestage.v1.stage_pb2 import DescribeStageRequest, DescribeStageResponse
from corestage.wire import local
from corestage.wire.channel import Channel
from corestage.wire.methods import DESCRIBE_STAGE
from corestage.wire.security import Security
from corestage.wire.status import error_from
from corestage.wire.transport import GrpcTransport, Transport
from corestage_stages import Unauthenticated, Unavailable


class StageConnection:
    def __init__(self, address: str, security: Security | None, ours: bool) -> None:
        """A stage is `ours` if we start it. A Unix socket has no `security`."""
        self.address, self._security, self._local = address, security, ours
        self._opened: Channel | None = None

    async def open_stream(self, method: MethodDescriptor, deadline: float | None) -> Transport:
        if self._local:
            return await local.connect(self.address, method, deadline)
        timeout = None if deadline is None else deadline - time.monotonic()
        return GrpcTransport(self._channel.caller(method)(timeout=timeout))

    async def replicas(
        self, calls: int, timeout: float, wait_for_ready: bool
    ) -> list[DescribeStageResponse]:
        """Those that answer any of so many `calls`. Raises `Unavailable` if none does."""
        describe, request = self._channel.caller(DESCRIBE_STAGE), DescribeStageRequest()
        asked = [
            describe(request, timeout=timeout, wait_for_ready=wait_for_ready) for _ in range(calls)
        ]
        replies = await asyncio.gather(*asked, return_exceptions=True)
        if answers := {r.replica: r for r in replies if not isinstance(r, BaseException)}:
            return list(answers.values())
        error = error_from(replies[0]) if isinstance(replies[0], grpc.RpcError) else None
        wrong_key = isinstance(error, Unauthenticated)
        raise Unavailable(str(error) if wrong_key else "no answer to health checks")

    async def close(self) -> None:
        """The next call connects again."""
        stale, self._opened = self._opened, None
        if stale:
            await stale.close()

    @property
    def _channel(self) -> Channel:
        self._opened = self._opened or self._connect()
        return self._opened

    def _connect(self) -> Channel:
        if not (security := self._security):
            return Channel(grpc.aio, self.address)
        return Channel(
            grpc.aio,
            self.address,
            key=next(iter(security.keys), ""),
            tls=bool(security.tls_certificate),
            authority=security.tls_authority,
            balanced=True,
        )
