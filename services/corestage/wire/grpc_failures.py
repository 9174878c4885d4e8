"""Plain words for the failures that gRPC reports itself. Its own text is never shown."""

import re

import grpc

from corestage_stages import CorestageError, DeadlineExceeded, Overloaded, Unavailable

_NOT_CONNECTED = re.compile(
    r"failed to connect|resol(ving|ution|ver)|address list|target uri", re.I
)
_WHY_NOT = {  # the first that is found in gRPC's text
    r"connection refused|no such file": "nothing is listening there",
    r"resol(ving|ution|ver)|address list|target uri": "that name is not known; give HOST:PORT",
    r"hostname verification|peer name": "its certificate is for another name",
    r"certificate": "its certificate is not trusted; set CORESTAGE_TLS_AUTHORITY",
    r"wrong_version_number|(ssl|tls) handshake|handshake read": "it does not speak TLS",
    r"http1|http/1|settings frame|parsing http/2": "that port does not speak gRPC",
    r"unreachable|no route": "there is no route to it",
    r"timeout|timed out": "the connection timed out",
    r"closed|reset|end of tcp": "it hung up; if it uses TLS, put tls:// before its address",
}


def connection_failure(details: str, server: str) -> Unavailable | None:
    """If the call never reached a server."""
    if not _NOT_CONNECTED.search(details):
        return None
    causes = (cause for sign, cause in _WHY_NOT.items() if re.search(sign, details, re.I))
    where = f" at {server}" if server else ""
    return Unavailable(f"no server answers{where}: {next(causes, 'it cannot be reached')}")


def library_error(code: grpc.StatusCode, details: str) -> CorestageError:
    match code:
        case grpc.StatusCode.DEADLINE_EXCEEDED:
            return DeadlineExceeded("the deadline passed")
        case grpc.StatusCode.UNIMPLEMENTED:
            return CorestageError("the server lacks this call; it may be older, or a lone stage")
        case grpc.StatusCode.RESOURCE_EXHAUSTED if "larger than max" in details:
            return Overloaded("a message may have 4 MiB at most")
        case grpc.StatusCode.RESOURCE_EXHAUSTED if "metadata" in details:
            return Overloaded("the call's metadata is too large")
        case grpc.StatusCode.RESOURCE_EXHAUSTED:
            return Overloaded("the server has too many calls open; try again shortly", 1)
        case grpc.StatusCode.UNAVAILABLE if re.search("Cancelling all|shutdown", details):
            return Unavailable("the server stopped before the request was done")
        case grpc.StatusCode.UNAVAILABLE | grpc.StatusCode.CANCELLED:
            return Unavailable("the call was cut off")
        # grpc.aio makes up the first of these when a connection breaks during a write.
        case _ if re.search("Internal error from Core|RST_STREAM|Stream removed", details):
            return Unavailable("the call was cut off")
    return CorestageError(f"the call failed with the status {code.name}")
