"""gRPC servers and channels, set up the same way everywhere."""

from collections.abc import Callable, Mapping
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message_factory import GetMessageClass
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from corestage.v1 import (
    ar_pb2,
    asr_pb2,
    conversation_pb2,
    diffusion_pb2,
    jobs_pb2,
    orchestrator_pb2,
    stage_pb2,
    vocoder_pb2,
)
from corestage_stages import Kind, Unavailable

# The streaming call of each kind of stage.
STAGE_CALLS: Mapping[Kind, MethodDescriptor] = {
    "ar": ar_pb2.DESCRIPTOR.services_by_name["ArService"].methods[0],
    "vocoder": vocoder_pb2.DESCRIPTOR.services_by_name["VocoderService"].methods[0],
    "asr": asr_pb2.DESCRIPTOR.services_by_name["AsrService"].methods[0],
    "diffusion": diffusion_pb2.DESCRIPTOR.services_by_name["DiffusionService"].methods[0],
}
DESCRIBE_STAGE = stage_pb2.DESCRIPTOR.services_by_name["StageService"].methods[0]
FRONT_CALLS = orchestrator_pb2.DESCRIPTOR.services_by_name["OrchestratorService"].methods_by_name
TALK = conversation_pb2.DESCRIPTOR.services_by_name["ConversationService"].methods[0]
JOB_CALLS = jobs_pb2.DESCRIPTOR.services_by_name["JobService"].methods_by_name

CHANNEL_OPTIONS = (
    ("grpc.enable_http_proxy", 0),
    ("grpc.use_local_subchannel_pool", 1),
    # A restarted peer is found again at once, and a vanished one fails its calls within 30 s.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.http2.ping_timeout_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
)
_SERVER_OPTIONS = (
    ("grpc.so_reuseport", 0),  # or a second server would silently share the first one's port
    ("grpc.http2.min_ping_interval_without_data_ms", 5_000),
)


def request_type(method: MethodDescriptor) -> Any:
    return GetMessageClass(method.input_type)


def response_type(method: MethodDescriptor) -> Any:
    return GetMessageClass(method.output_type)


def caller(channel: Any, method: MethodDescriptor) -> Any:
    """What starts a call on a channel, synchronous or not."""
    return getattr(channel, _shape(method))(
        f"/{method.containing_service.full_name}/{method.name}",
        request_type(method).SerializeToString,
        response_type(method).FromString,
    )


class Endpoint:
    """A server with standard health and reflection. It reports NOT_SERVING until told otherwise."""

    def __init__(self, handlers: Mapping[MethodDescriptor, Callable[..., Any]]) -> None:
        self._server = grpc.aio.server(options=_SERVER_OPTIONS)
        self._health = health.aio.HealthServicer()
        services: list[ServiceDescriptor] = [method.containing_service for method in handlers]
        self._names = sorted({service.full_name for service in services})
        self._server.add_generic_rpc_handlers([_route(*pair) for pair in handlers.items()])
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        listed = [*self._names, health.SERVICE_NAME, reflection.SERVICE_NAME]
        reflection.enable_server_reflection(listed, self._server)

    async def start(self, address: str) -> int:
        """Listen on `HOST:PORT` or `unix:PATH`, and give the port."""
        try:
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

    async def stop(self) -> None:
        await self._server.stop(grace=None)


def _shape(method: MethodDescriptor) -> str:
    """As gRPC names it: `unary_stream` and so on."""
    sides = (method.client_streaming, method.server_streaming)
    return "_".join("stream" if streams else "unary" for streams in sides)


def _route(method: MethodDescriptor, handler: Callable[..., Any]) -> grpc.GenericRpcHandler:
    wrap = getattr(grpc, f"{_shape(method)}_rpc_method_handler")
    wrapped = wrap(
        handler, request_type(method).FromString, response_type(method).SerializeToString
    )
    service = method.containing_service.full_name
    return grpc.method_handlers_generic_handler(service, {method.name: wrapped})
