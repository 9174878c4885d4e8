"""The lists of models and voices."""

from collections.abc import Iterable
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from corestage.orchestrator.catalogue import Catalogue, Model
from corestage_stages import not_found


async def models(catalogue: Catalogue, _: Request) -> Response:
    return JSONResponse({"object": "list", "data": [*_entries(catalogue.models()).values()]})


async def model(catalogue: Catalogue, http: Request) -> Response:
    entries, id = _entries(catalogue.models()), http.path_params["id"]
    if id not in entries:
        raise not_found("model", id, entries)
    return JSONResponse(entries[id])


async def speech_models(catalogue: Catalogue, _: Request) -> Response:
    """Open WebUI reads `models`."""
    listed = [*_entries(catalogue.models(["speak"])).values()]
    return JSONResponse({"object": "list", "data": listed, "models": listed})


async def voices(catalogue: Catalogue, _: Request) -> Response:
    await catalogue.learn_voices()
    stored = await catalogue.stored_voices()
    listed = [
        {"id": voice.name, "model": model.id} | vars(voice)
        for model in catalogue.models(["speak"])
        for voice in model.voices + (stored if model.clones else [])
    ]
    return JSONResponse({"voices": listed})


def _entries(models: Iterable[Model]) -> dict[str, dict[str, Any]]:
    entries: dict[str, dict[str, Any]] = {}
    for model in models:
        theirs = {"id": model.id, "object": "model", "created": 0, "owned_by": "corestage"}
        entry = entries.setdefault(model.id, theirs | {"tasks": [], "media_types": []})
        entry["tasks"].append(model.verb)
        entry["media_types"] += model.media_types
    return entries
