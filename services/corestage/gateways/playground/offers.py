"""What the page can offer: each model with its choices, and how to add those that are missing."""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from corestage.deployment.speakers import DEFAULT_MODEL as SPEAKER_MODEL
from corestage.deployment.verbs import PARTS_OF_TALK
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
            "missing": {task: _how_to_add(task, lacking, grpc_address) for task in lacking},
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


def _how_to_add(task: str, lacking: Sequence[str], grpc_address: str) -> dict[str, Any]:
    if task != "talk":
        what, needed = _SUGGESTIONS[task][0], [task]
    else:
        what = "pipeline that listens, answers and speaks"
        needed = [part for part in PARTS_OF_TALK if part in lacking]
    models = [_SUGGESTIONS[part][1] for part in needed or PARTS_OF_TALK]
    offer = {"what": what, "bytes": sum(download_size(model) or 0 for model in models)}
    if not needed:  # the config has the models, and does not join them
        how = "To add one, stop the server and start it like this."
        return offer | {"how": how, "command": "corestage serve --preset starter"}
    address = _ANY_HOST.sub("127.0.0.1", grpc_address)
    server = "" if address == DEFAULT_SERVER else f" --server {address}"
    commands = [f"corestage pull {' '.join(models)}"]
    commands += [f"corestage load {model}{server}" for model in models]
    first = "install the diffusion extra (make install-diffusion) and " * (task == "generate")
    how = f"To add one, {first}run this where the server runs."
    return offer | {"how": how, "command": " &&\n".join(commands)}
