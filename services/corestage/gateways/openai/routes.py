"""Every route of OpenAI's that we serve."""

from functools import partial

from starlette.routing import BaseRoute, Route

from corestage.gateways.openai import (
    chat,
    completions,
    images,
    listing,
    responses,
    speech,
    transcription,
)
from corestage.gateways.openai.videos import Videos
from corestage.jobs.runner import Jobs
from corestage.orchestrator.catalogue import Catalogue

_OF_MODELS = (
    ("GET", "/v1/models", listing.models),
    ("GET", "/v1/models/{id:path}", listing.model),
    ("GET", "/v1/audio/models", listing.speech_models),
    ("GET", "/v1/audio/voices", listing.voices),
    ("POST", "/v1/audio/speech", speech.speak),
    ("POST", "/v1/audio/transcriptions", transcription.transcribe),
    ("POST", "/v1/audio/translations", transcription.translate),
    ("POST", "/v1/chat/completions", chat.complete),
    ("POST", "/v1/completions", completions.complete),
    ("POST", "/v1/responses", responses.respond),
    ("POST", "/v1/images/generations", images.generate),
    ("POST", "/v1/images/edits", images.edit),
)


def openai_routes(catalogue: Catalogue, jobs: Jobs) -> list[BaseRoute]:
    videos = Videos(catalogue, jobs)
    return [
        *(Route(path, partial(do, catalogue), methods=[method]) for method, path, do in _OF_MODELS),
        Route("/v1/videos", videos.create, methods=["POST"]),
        Route("/v1/videos", videos.list),
        Route("/v1/videos/{id}", videos.retrieve),
        Route("/v1/videos/{id}", videos.delete, methods=["DELETE"]),
        Route("/v1/videos/{id}/content", videos.content),
    ]
