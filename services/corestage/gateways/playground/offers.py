"""What the page can offer: each model with its choices, and how to add those that are missing."""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from corestage.deployment.speakers import DEFAULT_MODEL as SPEAKER_MODEL
from corestage.inventory.sizes import download_size
from corestage.orchestrator.catalogue import Catalogue, Model
from corestage.records.info import DEFAULT_SERVER
from corestage_stages import Voice

_SUGGESTIONS = {
    "speak": ("speech model", "en_US-ljspeech-medium"),
    "transcribe": ("recognition model", "openai/whisper-base"),
    "chat": ("chat model", "HuggingFaceTB/SmolLM2-135M-Instruct"),
    "generate": ("picture model", "black-forest-labs/FLUX.2-klein-4B"),
    "speakers": ("model that tells speakers apart", SPEAKER_MODEL),
}
_OF_TALK = ("transcribe", "chat", "speak")
_ANY_HOST = re.compile(r"^(0\.0\.0\.0|\[::\])")


async def offers(catalogue: Catalogue, grpc_address: str, _: Request) -> Response:
    await catalogue.learn_voices()
    # Not through the catalogue, which would log each damaged voice whenever the page asks.
    stored, _problems = await asyncio.to_thread(catalogue.router.voices.all)
    voices = [Voice(voice.name, voice.language) for voice in stored]
    models = [model for model in catalogue.models() if "video/mp4" not in model.media_types]
    tasks: set[str] = {model.verb for model in models}
    if any(map(_diarizes, models)):
        tasks.add("speakers")
    lacking = [task for task in (*_SUGGESTIONS, "talk") if task not in tasks]
    return JSONResponse(
        {
            "models": [_entry(model, voices) for model in models],
            "missing": {task: _how_to_add(task, grpc_address) for task in lacking},
        }
    )


def _entry(model: Model, stored: Sequence[Voice]) -> dict[str, Any]:
    return {
        "id": model.id,
        "task": model.verb,
        "voices": [asdict(voice) for voice in (*model.voices, *(stored if model.clones else ()))],
        "languages": model.languages,
        "clones": model.clones,
        "diarizes": _diarizes(model),
    }


def _diarizes(model: Model) -> bool:
    return any(stage.plan.diarizes for stage in model.stages)


def _how_to_add(task: str, grpc_address: str) -> dict[str, Any]:
    if task == "talk":  # which takes a pipeline, and so a config
        return {
            "what": "pipeline that listens, answers and speaks",
            "how": "To add one, stop the server and start it like this.",
            "command": "corestage serve --preset starter",
            "bytes": sum(download_size(_SUGGESTIONS[part][1]) or 0 for part in _OF_TALK),
        }
    what, model = _SUGGESTIONS[task]
    first = (
        "install the diffusion extra (make install-diffusion) and " if task == "generate" else ""
    )
    address = _ANY_HOST.sub("127.0.0.1", grpc_address)
    server = "" if address == DEFAULT_SERVER else f" --server {address}"
    return {
        "what": what,
        "how": f"To add one, {first}run this where the server runs.",
        "command": f"corestage pull {model} &&\ncorestage load {model}{server}",
        "bytes": download_size(model),
    }
