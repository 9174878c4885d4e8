"""The page, its files and its WebSocket."""

from functools import partial
from pathlib import Path

from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import BaseRoute, Mount, Route, WebSocketRoute
from starlette.staticfiles import StaticFiles

from corestage.gateways.playground.talk import talk
from corestage.orchestrator.router import Router

_FILES = Path(__file__).with_name("static")
_POLICY = (
    "default-src 'self'; img-src 'self' data: blob:; media-src blob:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)


def playground_routes(router: Router) -> list[BaseRoute]:
    return [
        Route("/", _page),
        WebSocketRoute("/playground/talk", partial(talk, router)),
        Mount("/playground", StaticFiles(directory=_FILES)),
    ]


async def _page(_: Request) -> Response:
    return FileResponse(_FILES / "index.html", headers={"Content-Security-Policy": _POLICY})
