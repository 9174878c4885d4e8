"""Tell browsers that the pages of `cors_origins` may call us, and read what we answer."""

from collections.abc import Collection

from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp

from corestage.gateways.http import ignored


def with_cors(app: ASGIApp, origins: Collection[str]) -> ASGIApp:
    """It goes outside the guard: a preflight has no key, and a page must see why it was refused."""
    if not origins:
        return app
    return CORSMiddleware(
        app,
        allow_origins=origins,
        allow_methods=("GET", "POST", "DELETE"),
        allow_headers=("*",),
        allow_private_network=True,
        expose_headers=("Retry-After", "X-Request-Id", ignored.HEADER),
    )
