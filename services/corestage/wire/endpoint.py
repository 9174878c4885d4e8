"""gRPC servers, set up the same way everywhere."""

from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import DecodeError
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from corestage.wire.limits import HANDSHAKE_SECONDS, BufferPool, Limits
from corestage.wire.methods import request_type, response_type, shape
from corestage.wire.security import Security
from corestage.wire.status import status_of
from corestage.wire.streams import answer
from corestage.wire.transport import GrpcTransport
from corestage_stages import InvalidRequest, Unavailable

Call = grpc.aio.ServicerContext[Any, Any]
Handlers = Mapping[MethodDescriptor, Callable[..., Awaitable[Any]]]
"""One that streams both ways is given the first message, a `Duplex` and the call. The others are
given the request, or an iterator of them, and the call."""

_OPTIONS = (
    ("grpc.so_reuseport", 0),  # or a second server would silently share the first one's port
    ("grpc.http2.min_ping_interval_without_data_ms", 5_000),
)
# Callers then look our name up again, and find new replicas. Calls under way are left to finish.
_REPLICATED = (("grpc.max_connection_age_ms", 10_000),)


class Endpoint:
    """A server with standard health and reflection. It reports NOT_SERVING until told otherwise."""

    def __init__(
        self,
        handlers: Handlers,
        security: Security | None = None,
        *,
        buffers: BufferPool | None = None,
        replicated: bool = False,
    ) -> None:
        """`buffers` brings the limits. A stage, which lacks the config, has the default ones."""
        self._security, self._buffers = security, buffers or BufferPool(Limits())
        limits = self._buffers.limits
        options = [*_OPTIONS, *_connection_options(limits), *(_REPLICATED if replicated else ())]
        most_calls = limits.streams + limits.connections if buffers else None
        self._server = grpc.aio.server(options=options, maximum_concurrent_rpcs=most_calls)
        self._health = health.aio.HealthServicer()
        self._names = sorted({method.containing_service.full_name for method in handlers})
        self._server.add_generic_rpc_handlers([self._route(*pair) for pair in handlers.items()])
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        listed = [*self._names, health.SERVICE_NAME, reflection.SERVICE_NAME]
        reflection.enable_server_reflection(listed, self._server)

    async def start(self, address: str) -> int:
        """Listen on `HOST:PORT` or `unix:PATH`, and give the port."""
        try:
            if (tls := self._security) and tls.tls_key and tls.tls_certificate:
                pair = Path(tls.tls_key).read_bytes(), Path(tls.tls_certificate).read_bytes()  # noqa: ASYNC240
                port = self._server.add_secure_port(address, grpc.ssl_server_credentials([pair]))
            else:
                port = self._server.add_insecure_port(address)
        except RuntimeError as error:
            raise Unavailable(f"cannot listen on {address}; is it already in use?") from error
        await self.set_serving(False)
        await self._server.start()
        return port

    async def set_serving(self, serving: bool) -> None:
        statuses = health_pb2.HealthCheckResponse
        for name in ("", *self._names):
            await self._health.set(name, statuses.SERVING if serving else statuses.NOT_SERVING)

    async def stop(self, grace: float | None = None) -> None:
        """Callers are sent elsewhere at once. Calls under way have `grace` seconds to finish."""
        await self._server.stop(grace)

    def _route(self, method: MethodDescriptor, handler: Any) -> grpc.GenericRpcHandler:
        async def checked(*arguments: Any) -> Any:
            if self._security:
                metadata = dict(arguments[-1].invocation_metadata())
                self._security.check_key(metadata.get("authorization", ""))
            return await handler(*arguments)

        async def handle(request: Any, call: Call) -> Any:
            try:
                if not (method.client_streaming and method.server_streaming):
                    given = request if method.client_streaming else parse(request)
                    return await checked(given, call)
                return await answer(
                    GrpcTransport(call),
                    response_type(method),
                    lambda first, duplex: checked(first, duplex, call),
                    self._buffers,
                )
            except Exception as error:
                await call.abort(*status_of(error, private=self._security is None))

        # gRPC would parse a lone request before `handle`, and give a failure the wrong status.
        parse = partial(_parse, request_type(method))
        wrapped = getattr(grpc, f"{shape(method)}_rpc_method_handler")(
            handle,
            parse if method.client_streaming else None,
            response_type(method).SerializeToString,
        )
        service = method.containing_service.full_name
        return grpc.method_handlers_generic_handler(service, {method.name: wrapped})


def _connection_options(limits: Limits) -> list[tuple[str, int]]:
    handshake = min(HANDSHAKE_SECONDS, limits.idle_seconds)
    return [
        ("grpc.max_allowed_incoming_connections", limits.connections_per_port),
        ("grpc.server_handshake_timeout_ms", int(1000 * handshake)),
        ("grpc.max_connection_idle_ms", limits.idle_milliseconds),
    ]


def _parse(message_type: Any, data: bytes) -> Any:
    try:
        return message_type.FromString(data)
    except DecodeError:
        raise InvalidRequest(f"a message is not a valid {message_type.__name__}") from None
