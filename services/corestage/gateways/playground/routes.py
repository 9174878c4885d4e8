"""The page, its files, and the routes that only the page calls."""

from functools import partial
from pathlib import Path

from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import BaseRoute, Mount, Route, WebSocketRoute
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

from corestage.gateways.playground.export import export
from corestage.gateways.playground.offers import offers
from corestage.gateways.playground.speak import speak
from corestage.gateways.playground.talk import talk
from corestage.gateways.playground.transcribe import dictate, transcribe
from corestage.orchestrator.catalogue import Catalogue
from corestage.orchestrator.router import Router

_FILES = Path(__file__).with_name("static")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data: blob:; media-src blob:; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-cache",  # or after an upgrade, a browser would mix old and new modules
}


def playground_routes(router: Router, grpc_address: str) -> list[BaseRoute]:
    catalogue = Catalogue(router)
    return [
        Route("/", _page),
        Route("/playground/offers", partial(offers, catalogue, grpc_address)),
        Route("/playground/speak", partial(speak, catalogue), methods=["POST"]),
        Route("/playground/transcribe", partial(transcribe, catalogue), methods=["POST"]),
        Route("/playground/export", export, methods=["POST"]),
        WebSocketRoute("/playground/dictate", partial(dictate, catalogue)),
        WebSocketRoute("/playground/talk", partial(talk, router)),
        Mount("/playground", _Files(directory=_FILES)),
    ]


async def _page(_: Request) -> Response:
    return FileResponse(_FILES / "index.html", headers=_HEADERS)


class _Files(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(_HEADERS)
        return response
