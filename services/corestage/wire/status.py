"""Errors to gRPC statuses, and back."""

import logging
import os
import re
from typing import Any

import grpc

from corestage.wire.grpc_failures import connection_failure, library_error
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
_EXPLAINED = "corestage-explained"  # a trailer: the details are our words, and not gRPC's
_MOST_BYTES = 1500  # a peer refuses trailers over 8 KiB, and escaping can swell them
# The folders of an absolute path. Past the first, their names may have single spaces.
_FOLDERS = re.compile(
    r"""(?<![\w/.~-])(/[\w.-]+)/(?:[^\s/'"`,;]++(?: [^\s/'"`,;:]++)?/)*(?=[^\s/])"""
)


def explain_in_full(error: BaseException) -> str:
    """One line for this machine's owner. An error that we did not foresee keeps its class name."""
    text = str(error) if isinstance(error, CorestageError) else f"{type(error).__name__}: {error}"
    return " ".join(text.encode(errors="replace").decode().split())


def explain(error: BaseException) -> str:
    """One line for a client, in which this machine's files go by their names alone."""

    def hide(folders: re.Match[str]) -> str:
        return "" if os.path.isdir(folders[1]) else folders[0]  # or it is a route, or the like

    return _FOLDERS.sub(hide, explain_in_full(error))


Status = tuple[grpc.StatusCode, str, tuple[tuple[str, str], ...]]
"""A code, its details and trailers."""


def status_of(error: Exception, private: bool = False) -> Status:
    """Call it while handling the error, so that an unforeseen one is logged with its trace.

    A call is `private` if it came through one of our own Unix sockets.
    """
    if not isinstance(error, CorestageError):
        log.exception("a request failed")
    codes = (code for code, kind in _ERRORS.items() if isinstance(error, kind))
    text = explain_in_full(error) if private else explain(error)
    details = text.encode()[:_MOST_BYTES].decode(errors="ignore")
    trailers = [(_EXPLAINED, "1")]
    if isinstance(error, Overloaded) and error.retry_after:
        trailers.append((_RETRY_AFTER, str(error.retry_after)))
    return next(codes, grpc.StatusCode.INTERNAL), details, tuple(trailers)


def error_from(failure: grpc.RpcError, server: str = "") -> CorestageError:
    """The error that a failed call to `server` stands for. A peer that left is `Unavailable`."""
    code, details = failure.code(), failure.details() or ""
    pairs: Any = failure.trailing_metadata() or ()
    trailers = dict(tuple(pairs))
    if not _is_explained(code, details, trailers):
        log.debug("gRPC failed a call with %s: %s", code.name, details)
        return connection_failure(details, server) or library_error(code, details)
    error = _ERRORS.get(code, CorestageError)(details)
    if isinstance(error, Overloaded):
        error.retry_after = int(trailers.get(_RETRY_AFTER, 0))
    return error


def _is_explained(code: grpc.StatusCode, details: str, trailers: dict[str, str]) -> bool:
    """Older servers send no trailer to say so, and are known by what gRPC itself never says."""
    return (
        bool(trailers.keys() & {_EXPLAINED, _RETRY_AFTER})
        or code in (grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.UNAUTHENTICATED)
        or details.startswith(("stage '", "the "))
    )
