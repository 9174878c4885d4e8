"""Every HTTP route."""

from dataclasses import asdict
from functools import partial
from pathlib import Path

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import Mount, Route, Router, WebSocketRoute
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from corestage.deployment.config import ServerConfig
from corestage.gateways.http.errors import ErrorReplies
from corestage.gateways.http.guard import Guard
from corestage.gateways.http.request_ids import RequestIds
from corestage.gateways.http.uploads import Uploads
from corestage.gateways.openai import chat, images, listing, speech, transcription
from corestage.gateways.openai.videos import Videos
from corestage.gateways.playground.talk import talk
from corestage.orchestrator.catalogue import Catalogue
from corestage.stack.stack import Stack

_PLAYGROUND = Path(__file__).parents[1] / "playground/static"
_POLICY = (
    "default-src 'self'; img-src 'self' data: blob:; media-src blob:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)


def create_app(stack: Stack, server: ServerConfig) -> ASGIApp:
    assert stack.jobs
    catalogue = Catalogue(stack.router)
    videos = Videos(catalogue, stack.jobs)
    openai = [
        ("GET", "/models", listing.models),
        ("GET", "/models/{id:path}", listing.model),
        ("GET", "/audio/models", listing.speech_models),
        ("GET", "/audio/voices", listing.voices),
        ("POST", "/audio/speech", speech.speak),
        ("POST", "/audio/transcriptions", transcription.transcribe),
        ("POST", "/audio/translations", transcription.translate),
        ("POST", "/chat/completions", chat.complete),
        ("POST", "/images/generations", images.generate),
        ("POST", "/images/edits", images.edit),
    ]
    routes = [
        Route("/health", partial(_health, stack)),
        Route("/metrics", partial(_metrics, stack)),
        Route("/v1/stages", partial(_stages, stack)),
        *(Route(f"/v1{path}", partial(do, catalogue), methods=[how]) for how, path, do in openai),
        Route("/v1/videos", videos.create, methods=["POST"]),
        Route("/v1/videos", videos.list),
        Route("/v1/videos/{id}", videos.retrieve),
        Route("/v1/videos/{id}", videos.delete, methods=["DELETE"]),
        Route("/v1/videos/{id}/content", videos.content),
        Route("/", _playground),
        WebSocketRoute("/playground/talk", partial(talk, stack.router)),
        Mount("/playground", StaticFiles(directory=_PLAYGROUND)),
    ]
    return RequestIds(ErrorReplies(Guard(Uploads(Router(routes), stack.router.traffic), server)))


async def _health(stack: Stack, _: Request) -> Response:
    if stack.ready:
        return JSONResponse({"status": "ready"})
    return JSONResponse({"status": "not ready"}, status_code=503)


async def _metrics(stack: Stack, _: Request) -> Response:
    return Response(generate_latest(stack.metrics.registry), media_type=CONTENT_TYPE_LATEST)


async def _stages(stack: Stack, _: Request) -> Response:
    return JSONResponse({"stages": list(map(asdict, stack.statuses()))})


async def _playground(_: Request) -> Response:
    return FileResponse(_PLAYGROUND / "index.html", headers={"Content-Security-Policy": _POLICY})
