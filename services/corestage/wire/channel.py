"""The calling end of a gRPC connection, set up the same way everywhere."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor

from corestage.wire.methods import request_type, response_type, shape

_OPTIONS = (
    ("grpc.enable_http_proxy", 0),
    ("grpc.use_local_subchannel_pool", 1),
    # A restarted peer is found again at once, and a vanished one fails its calls within 30 s.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.http2.ping_timeout_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
)
# Every address of a name is used. It is looked up again when a connection ends, as servers see to.
_BALANCED = (
    ("grpc.lb_policy_name", "round_robin"),
    ("grpc.dns_min_time_between_resolutions_ms", 1000),
)


class Channel:
    def __init__(
        self,
        library: Any,
        target: str,
        *,
        key: str = "",
        tls: bool = False,
        authority: str | None = None,
        balanced: bool = False,
    ) -> None:
        """`library` is `grpc` or `grpc.aio`. `authority` is a file of certificates to trust."""
        options = [*_OPTIONS, *(_BALANCED if balanced else ())]
        if tls:
            roots = Path(authority).read_bytes() if authority else None
            channel = library.secure_channel(target, grpc.ssl_channel_credentials(roots), options)
        else:
            channel = library.insecure_channel(target, options)
        self._channel = channel
        self._metadata = (("authorization", f"Bearer {key}"),) if key else None
        self.close: Callable[[], Any] = channel.close

    def caller(self, method: MethodDescriptor) -> Callable[..., Any]:
        """What starts a call."""
        start = getattr(self._channel, shape(method))(
            f"/{method.containing_service.full_name}/{method.name}",
            request_type(method).SerializeToString,
            response_type(method).FromString,
        )
        return partial(start, metadata=self._metadata)
