"""Errors whose message is meant for the user. Each class has its own gRPC status code."""

from collections.abc import Iterable
from difflib import get_close_matches

_MOST_LISTED = 120


class CorestageError(Exception):
    """Something failed that the caller could not have avoided (INTERNAL)."""


class InvalidRequest(CorestageError):
    """The request, config or input is wrong, and sending it again will not help."""


class NotFound(InvalidRequest):
    """The request names something that is not there."""

    def __init__(self, message: str, what: str = "") -> None:
        super().__init__(message)
        self.what = what
        """The kind of thing, such as `model`."""


class Unavailable(CorestageError):
    """A stage or a model cannot be reached now; trying later may work."""


class Overloaded(CorestageError):
    """The request is past a limit, or there is no room for it (RESOURCE_EXHAUSTED)."""

    def __init__(self, message: str, retry_after: int = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after
        """Seconds after which there may be room. Zero when waiting will not help."""


class DeadlineExceeded(CorestageError):
    """The caller's deadline passed before the work was done."""


class Unauthenticated(CorestageError):
    """The server needs an API key, and was not given a right one."""


def not_found(what: str, name: str, known: Iterable[str]) -> InvalidRequest:
    """An error for a name that is not among `known`, which suggests the nearest one."""
    names = sorted(known)
    near = get_close_matches(name, names, n=1)
    hint = f"; did you mean {near[0]!r}?" if near else "."
    listed = ", ".join(names[:_MOST_LISTED]) or "none"
    if len(names) > _MOST_LISTED:
        listed += f" and {len(names) - _MOST_LISTED} more"
    return NotFound(f"{what} {name[:100]!r} not found{hint} Available: {listed}", what)
