"""Errors to gRPC statuses, and back."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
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


@asynccontextmanager
async def errors_as_status(context: grpc.aio.ServicerContext[Any, Any]) -> AsyncIterator[None]:
    try:
        yield
    except Exception as error:
        if not isinstance(error, CorestageError):
            log.exception("a request failed")
        codes = (code for code, kind in _ERRORS.items() if isinstance(error, kind))
        details = explain(error).encode(errors="replace")[:_MOST_BYTES].decode(errors="ignore")
        wait = error.retry_after if isinstance(error, Overloaded) else 0
        hint = ((_RETRY_AFTER, str(wait)),) if wait else ()
        await context.abort(next(codes, grpc.StatusCode.INTERNAL), details, hint)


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
