"""Take a request's id from `X-Request-Id`, or make one, and tell it in the reply."""

from dataclasses import dataclass

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from corestage.monitoring import logs
from corestage_stages import InvalidRequest


@dataclass(frozen=True)
class RequestIds:
    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        logs.current_request.set("")  # a connection's requests may share a context
        try:
            id = logs.request_id(Headers(scope=scope).get("x-request-id", ""))
        except InvalidRequest:  # a proxy may have set it, which the client could not mend
            id = logs.request_id("")
        logs.current_request.set(id)

        async def sending(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)["X-Request-Id"] = id
            await send(message)

        await self.app(scope, receive, sending)
