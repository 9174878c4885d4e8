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
_VOICE_LISTS = ("/v1/audio/models", "/v1/audio/voices")
_OPENAI_KEY = "openai-insecure-api-key."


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
        if (origin := headers.get("origin")) and not self._trusted(origin.lower(), host):
            raise HTTPException(403, f"add {origin!r} to cors_origins in the server's config")
        if not self._public(scope["path"]):
            security.check_key(headers.get("authorization") or _offered(scope))
        await self.app(scope, receive, send)

    def _allowed(self, host: str) -> bool:
        return _name(host) in map(str.lower, self.server.allowed_hosts)

    def _trusted(self, origin: str, host: str) -> bool:
        source, listed = origin.partition("://")[2], self.server.cors_origins
        return source == host or self._allowed(source) or origin in listed or "*" in listed

    def _public(self, path: str) -> bool:
        opened = _VOICE_LISTS if self.server.public_voice_lists else ()
        return path in opened or bool(_PUBLIC.fullmatch(path))


def _offered(scope: Scope) -> str:
    """A page cannot set a WebSocket's headers, so it offers `key.HEX` as a subprotocol.

    OpenAI's clients do likewise, under a name of their own.
    """
    for name in scope.get("subprotocols", ()):
        if name.startswith(_OPENAI_KEY):
            return f"Bearer {name.removeprefix(_OPENAI_KEY)}"
        with suppress(ValueError):
            return f"Bearer {bytes.fromhex(name.removeprefix('key.')).decode()}"
    return ""


def _name(host: str) -> str:
    return re.sub(r":\d+$", "", host)
