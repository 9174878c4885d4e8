"""Errors in OpenAI's shape, with its status codes."""

import json
import logging
from dataclasses import dataclass
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from corestage.monitoring import logs
from corestage.wire.status import explain
from corestage_stages import (
    CorestageError,
    DeadlineExceeded,
    InvalidRequest,
    Overloaded,
    Unauthenticated,
    Unavailable,
)
from corestage_stages.errors import NotFound

log = logging.getLogger(__name__)

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


class BadParameter(InvalidRequest):
    def __init__(self, name: str, problem: str) -> None:
        super().__init__(f"{name}: {problem}")
        self.name = name


def error_body(error: Exception) -> dict[str, Any]:
    if not isinstance(error, CorestageError | HTTPException):
        log.error("a request failed", exc_info=error)
    status = _status(error)
    return {
        "error": {
            "message": error.detail if isinstance(error, HTTPException) else explain(error),
            "type": _TYPES.get(status, "invalid_request_error" if status < 500 else "server_error"),
            "param": error.name if isinstance(error, BadParameter) else None,
            "code": f"{error.what}_not_found" if isinstance(error, NotFound) else None,
        }
    }


def _status(error: Exception) -> int:
    match error:
        case HTTPException():
            return error.status_code
        case NotFound(what="model" | "job"):
            return 404
        case InvalidRequest():
            return 400
        case Overloaded():  # clients repeat a request after a 429, which would not shorten it
            return 429 if error.retry_after else 413
        case Unauthenticated():
            return 401
        case Unavailable():
            return 503
        case DeadlineExceeded():
            return 408
    return 500


@dataclass(frozen=True)
class ErrorReplies:
    """Answers with the error. Once a reply has begun it is cut off, and cannot pass for whole."""

    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        begun = False

        async def sending(message: Message) -> None:
            nonlocal begun
            begun = True
            await send(message)

        try:
            await self.app({**scope, "app": self}, receive, sending)  # so that routers raise too
        except ClientDisconnect:
            pass
        except Exception as error:
            body = json.dumps(error_body(error))
            if not begun:
                logs.refused(error, _status(error))
                wait = error.retry_after if isinstance(error, Overloaded) else 0
                headers = {"Retry-After": str(wait)} if wait else None
                reply = Response(body, _status(error), headers, "application/json")
                await reply(scope, receive, send)
