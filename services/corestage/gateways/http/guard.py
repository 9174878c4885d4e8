"""Ask for the API key, and keep other sites' pages from driving the server from a browser."""

import re
from contextlib import suppress
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from corestage.deployment.config import ServerConfig

# What no public DNS record can point at us: addresses, bare names and local domains.
_PRIVATE = re.compile(r"[\d.]+|\[.*\]|[^.]*|.*\.(localhost|local|internal|lan|home\.arpa|svc)")
_PUBLIC = re.compile(r"/|/health|/playground/[\w-]+\.\w+")  # the page itself asks for the key


@dataclass(frozen=True)
class Guard:
    app: ASGIApp
    server: ServerConfig

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers, security = Headers(scope=scope), self.server.security
        host = headers.get("host", "").lower()
        # A site can point its own name at us, and with no key, its pages would count as ours.
        if not (security.keys or _PRIVATE.fullmatch(_name(host)) or self._allowed(host)):
            raise HTTPException(403, f"add {_name(host)!r} to allowed_hosts in the server's config")
        if origin := headers.get("origin"):
            source = origin.lower().partition("://")[2]
            if source != host and not self._allowed(source):
                raise HTTPException(403, "pages of other sites may not use this server")
        if not _PUBLIC.fullmatch(scope["path"]):
            security.check_key(headers.get("authorization") or _offered(scope))
        await self.app(scope, receive, send)

    def _allowed(self, host: str) -> bool:
        return _name(host) in map(str.lower, self.server.allowed_hosts)


def _offered(scope: Scope) -> str:
    """A page cannot set a WebSocket's headers, so it offers `key.HEX` as a subprotocol."""
    for name in scope.get("subprotocols", ()):
        with suppress(ValueError):
            return f"Bearer {bytes.fromhex(name.removeprefix('key.')).decode()}"
    return ""


def _name(host: str) -> str:
    return re.sub(r":\d+$", "", host)
