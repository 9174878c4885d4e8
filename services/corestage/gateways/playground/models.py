"""The routes through which the page lists, loads and unloads models."""

from dataclasses import asdict
from functools import partial

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Route

from corestage.orchestrator.lifecycle import Lifecycle
from corestage.wire.limits import parse_json
from corestage_stages import InvalidRequest, Unauthenticated

_FORWARDING = ("forwarded", "x-forwarded-for", "x-real-ip")


def model_routes(lifecycle: Lifecycle) -> list[BaseRoute]:
    return [
        Route("/playground/models", partial(_list, lifecycle)),
        Route("/playground/models/load", partial(_load, lifecycle), methods=["POST"]),
        Route("/playground/models/unload", partial(_unload, lifecycle), methods=["POST"]),
    ]


async def _list(lifecycle: Lifecycle, http: Request) -> Response:
    _check_origin(http)
    server = lifecycle.configured.server
    return JSONResponse(
        {
            "load_on_demand": server.load_on_demand,
            "may_change": server.security.is_operator(_caller(http)),
            "models": list(map(asdict, await lifecycle.models())),
        }
    )


async def _load(lifecycle: Lifecycle, http: Request) -> Response:
    asked = await _asked(lifecycle, http, "precision")
    return JSONResponse(asdict(await lifecycle.load(asked["model"], asked.get("precision", ""))))


async def _unload(lifecycle: Lifecycle, http: Request) -> Response:
    asked = await _asked(lifecycle, http)
    return JSONResponse(asdict(await lifecycle.unload(asked["model"])))


async def _asked(lifecycle: Lifecycle, http: Request, *optional: str) -> dict[str, str]:
    _check_origin(http)
    try:
        lifecycle.configured.server.security.check_operator(_caller(http))
    except Unauthenticated as error:  # a 401 would have the page ask for a key, and there is none
        raise HTTPException(403, str(error)) from None
    # No form can send this type, and another site's script must first ask whether it may.
    if http.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise InvalidRequest("send JSON, with Content-Type: application/json")
    try:
        asked = parse_json(await http.body())
    except (ValueError, RecursionError):
        raise InvalidRequest("the body is not valid JSON") from None
    texts = isinstance(asked, dict) and all(isinstance(value, str) for value in asked.values())
    if not (texts and asked.keys() - set(optional) == {"model"}):
        raise InvalidRequest('the body must be like {"model": "openai/whisper-small"}')
    return dict(asked)


def _check_origin(http: Request) -> None:
    """Stricter than the guard, which lets in the pages of `cors_origins` and `allowed_hosts`."""
    site, origin = http.headers.get("sec-fetch-site"), http.headers.get("origin")
    if site:  # which is right even if a proxy has changed the host
        ours = site in ("same-origin", "none")
    else:
        ours = not origin or origin.lower().partition("://")[2] == http.url.netloc.lower()
    if not ours:
        raise HTTPException(403, "only the server's own page may list, load and unload models")


def _caller(http: Request) -> str:
    """Unknown behind a proxy, whose own address may well be loopback."""
    proxied = any(header in http.headers for header in _FORWARDING)
    return http.client.host if http.client and not proxied else ""
