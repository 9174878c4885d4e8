"""Every HTTP route behind its guards, and the routes that tell of the stack itself."""

from dataclasses import asdict
from functools import partial

from prometheus_client import CONTENT_TYPE_LATEST
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route, Router, WebSocketRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from corestage.deployment.config import ServerConfig
from corestage.gateways.http.bodies import BoundedBodies
from corestage.gateways.http.errors import ErrorReplies
from corestage.gateways.http.guard import Guard
from corestage.gateways.http.request_ids import RequestIds
from corestage.gateways.openai.realtime.connection import realtime
from corestage.gateways.openai.routes import openai_routes
from corestage.gateways.playground.models import model_routes
from corestage.gateways.playground.routes import playground_routes
from corestage.orchestrator.catalogue import Catalogue
from corestage.orchestrator.lifecycle import Lifecycle
from corestage.stack.stack import Stack


def create_app(stack: Stack, server: ServerConfig) -> ASGIApp:
    assert stack.jobs
    assert stack.lifecycle
    catalogue = Catalogue(stack.router)
    routes = [
        Route("/health", partial(_health, stack)),
        Route("/metrics", partial(_metrics, stack)),
        Route("/v1/stages", partial(_stages, stack)),
        *openai_routes(catalogue, stack.jobs),
        WebSocketRoute("/v1/realtime", partial(realtime, catalogue)),
        *model_routes(stack.lifecycle),
        *playground_routes(stack.router, stack.address),
    ]
    bounded = BoundedBodies(_up_to_date(Router(routes), stack.lifecycle), stack.router.traffic)
    return RequestIds(ErrorReplies(Guard(bounded, server)))


def _up_to_date(app: ASGIApp, lifecycle: Lifecycle) -> ASGIApp:
    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"] != "/health":
            await lifecycle.notice_downloads()
        await app(scope, receive, send)

    return serve


async def _health(stack: Stack, _: Request) -> Response:
    if stack.ready:
        return JSONResponse({"status": "ready"})
    return JSONResponse({"status": "not ready"}, status_code=503)


async def _metrics(stack: Stack, _: Request) -> Response:
    text = stack.router.metrics.exposition(await stack.statuses(passing=False))
    return Response(text, media_type=CONTENT_TYPE_LATEST)


async def _stages(stack: Stack, _: Request) -> Response:
    return JSONResponse({"stages": list(map(asdict, await stack.statuses()))})
