"""Errors to gRPC statuses, and back."""

import logging
from typing import Any

import grpc

from corestage_stages import (
    CorestageError,
    DeadlineExceeded,
    InvalidRequest,
    Overloaded,
    Unauthenticated,
    Unavailable,
)

log = logging.getLogger(__name__)

_ERRORS: dict[grpc.StatusCode, type[CorestageError]] = {
    grpc.StatusCode.INVALID_ARGUMENT: InvalidRequest,
    grpc.StatusCode.UNAVAILABLE: Unavailable,
    grpc.StatusCode.RESOURCE_EXHAUSTED: Overloaded,
    grpc.StatusCode.DEADLINE_EXCEEDED: DeadlineExceeded,
    grpc.StatusCode.UNAUTHENTICATED: Unauthenticated,
}
_RETRY_AFTER = "retry-after"  # a trailer, in whole seconds
_MOST_BYTES = 1500  # a peer refuses trailers over 8 KiB, and escaping can swell them


def explain(error: BaseException) -> str:
    """One line for the user. An error that we did not foresee keeps its class name."""
    text = str(error) if isinstance(error, CorestageError) else f"{type(error).__name__}: {error}"
    return " ".join(text.split())


Status = tuple[grpc.StatusCode, str, tuple[tuple[str, str], ...]]
"""A code, its details and trailers."""


def status_of(error: Exception) -> Status:
    """Call it while handling the error, so that an unforeseen one is logged with its trace."""
    if not isinstance(error, CorestageError):
        log.exception("a request failed")
    codes = (code for code, kind in _ERRORS.items() if isinstance(error, kind))
    details = explain(error).encode(errors="replace")[:_MOST_BYTES].decode(errors="ignore")
    wait = error.retry_after if isinstance(error, Overloaded) else 0
    trailers = ((_RETRY_AFTER, str(wait)),) if wait else ()
    return next(codes, grpc.StatusCode.INTERNAL), details, trailers


def error_from(failure: grpc.RpcError) -> CorestageError:
    """The error that a failed call stands for. A peer that went away is `Unavailable`."""
    # grpc.aio makes up the second of these when a connection breaks during a write.
    if (
        failure.code() is grpc.StatusCode.CANCELLED
        or failure.details() == "Internal error from Core"
    ):
        return Unavailable("the call was cut off")
    error = _ERRORS.get(failure.code(), CorestageError)(failure.details())
    trailers: Any = failure.trailing_metadata() or ()
    if isinstance(error, Overloaded):
        error.retry_after = next((int(v) for key, v in trailers if key == _RETRY_AFTER), 0)
    return error
