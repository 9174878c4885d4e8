"""The log of a serving process. Nothing that a user said, wrote or was told goes into it."""

import asyncio
import json
import logging
import re
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any, Literal, TypeAlias
from uuid import uuid4

from corestage_stages import CorestageError, InvalidRequest

LogFormat: TypeAlias = Literal["text", "json"]

current_request: ContextVar[str] = ContextVar("current_request", default="")
_requests = logging.getLogger("corestage_requests")


class _Formatter(logging.Formatter):
    def __init__(self, stage: str, form: str) -> None:
        super().__init__()
        self._stage, self._form = stage, form

    def format(self, record: logging.LogRecord) -> str:
        fields: dict[str, Any] = getattr(record, "fields", {})
        trace = ""
        if record.exc_info and (error := record.exc_info[1]):
            # Without its message, which may quote the request. The caller is told that.
            trace = "".join(traceback.format_tb(error.__traceback__)) + type(error).__name__
        if self._form == "json":
            line = {
                "time": datetime.fromtimestamp(record.created, UTC).isoformat(),
                "level": record.levelname.lower(),
                "stage": self._stage,
                "message": record.getMessage(),
                "traceback": trace,
            }
            return json.dumps({key: value for key, value in line.items() if value} | fields)
        words = [record.getMessage(), *(f"{key}={value}" for key, value in fields.items())]
        if self._stage:
            words.insert(0, f"[{self._stage}]")
        if self._form:  # a command's own stages speak to someone who is watching
            local = datetime.fromtimestamp(record.created, UTC).astimezone()
            words.insert(0, local.isoformat(timespec="milliseconds"))
        return f"{' '.join(words)}\n{trace}".rstrip()


def configure(form: str, stage: str = "") -> None:
    """Without a `form`, as under a command that starts its own stages, requests are not logged."""
    (handler := logging.StreamHandler()).setFormatter(_Formatter(stage, form))
    logging.basicConfig(handlers=[handler], force=True)
    logging.getLogger("corestage_runtime").setLevel(logging.INFO)
    _requests.setLevel(logging.INFO if form else logging.WARNING)


def request_id(given: str) -> str:
    """The caller's name for a request, or else one of ours."""
    if not re.fullmatch(r"[\w.:=+/-]{0,128}", given, re.ASCII):
        raise InvalidRequest("a request id may have 128 letters, digits and marks of _.:=+/-")
    return given or current_request.get() or uuid4().hex


def refused(error: Exception, status: int) -> None:
    """Of an HTTP request, which may not have come as far as a pipeline."""
    fields = {"request_id": current_request.get(), "outcome": type(error).__name__}
    _requests.info("refused", extra={"fields": fields | _blamed(error) | {"status": status}})


@contextmanager
def logged(id: str, **fields: str) -> Iterator[None]:
    """One line for a request, when it ends."""
    began, outcome, blamed = time.monotonic(), "ok", {}
    try:
        yield
    except BaseException as error:
        outcome = "cancelled" if isinstance(error, asyncio.CancelledError) else type(error).__name__
        blamed = _blamed(error)
        raise
    finally:
        ending = {"outcome": outcome, **blamed, "seconds": round(time.monotonic() - began, 3)}
        _requests.info("request", extra={"fields": {"request_id": id, **fields, **ending}})


def _blamed(error: BaseException) -> dict[str, str]:
    """Only the stage's name is taken from the message, whose rest may quote the request."""
    named = re.match(r"stage '([\w.-]+)'", str(error))
    return {"failed_stage": named[1]} if named and isinstance(error, CorestageError) else {}
