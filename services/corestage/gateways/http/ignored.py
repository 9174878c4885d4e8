"""Name in a reply's header the hints that its request gave, and that were not followed."""

from dataclasses import dataclass

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

HEADER = "X-Ignored-Parameters"


def ignore(http: Request, name: str) -> None:
    """`name` goes into a header as it is, so it must be one that we declare."""
    http.scope["ignored"].add(name)


@dataclass(frozen=True)
class IgnoredParameters:
    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        ignored: set[str] = set()

        async def sending(message: Message) -> None:
            if ignored and message["type"] == "http.response.start":
                MutableHeaders(scope=message)[HEADER] = ", ".join(sorted(ignored))
            await send(message)

        await self.app({**scope, "ignored": ignored}, receive, sending)
