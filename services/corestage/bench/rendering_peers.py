"""Other engines, asked for the same render as ours."""

import base64
import time
from collections.abc import Callable, Mapping
from functools import cache, partial
from itertools import pairwise
from typing import Any

import httpx2
import numpy as np

from corestage.bench.rendering import PROMPT, SEED, Render, pixels_of
from corestage_runtime.machine.topology import read_topology
from corestage_stages import CorestageError, InvalidRequest, Unavailable

_DIFFUSERS = {"diffusers": "float32", "diffusers-bfloat16": "bfloat16"}
_SHARED = {
    "width": int,
    "height": int,
    "num_frames": int,
    "num_inference_steps": int,
    "guidance_scale": float,
}
_POLL_SECONDS = 0.05


def peer(name: str, model: str) -> Callable[[Mapping[str, str]], Render]:
    if name.startswith(("http://", "https://")):
        return partial(_time_server, name)
    if name not in _DIFFUSERS:
        raise InvalidRequest(f"a peer is {', '.join(_DIFFUSERS)} or a server's URL, not {name!r}")
    import diffusers
    import torch

    torch.set_num_threads(len(read_topology().cores))
    pipeline = diffusers.DiffusionPipeline.from_pretrained(
        model, dtype=getattr(torch, _DIFFUSERS[name]), use_safetensors=True, local_files_only=True
    )
    pipeline.set_progress_bar_config(disable=True)
    return partial(_time_diffusers, pipeline)


def _arguments(options: Mapping[str, str]) -> dict[str, Any]:
    for key in options.keys() - _SHARED.keys():
        raise InvalidRequest(f"peers cannot be given {key}, only {', '.join(_SHARED)}")
    return {"prompt": PROMPT} | {key: _SHARED[key](value) for key, value in options.items()}


def _time_diffusers(pipeline: Any, options: Mapping[str, str]) -> Render:
    import torch

    ends: list[float] = []

    def note(*arguments: Any) -> Any:
        ends.append(time.perf_counter())
        return arguments[-1]

    how = {"generator": torch.Generator().manual_seed(SEED), "output_type": "pil"}
    made = pipeline(**_arguments(options), **how, callback_on_step_end=note)[0][0]
    steps = [after - before for before, after in pairwise(ends)]
    return Render(steps, None if isinstance(made, list) else np.asarray(made, int))


def _time_server(url: str, options: Mapping[str, str]) -> Render:
    """It reports no steps, so a render of one step is taken from a render of them all."""
    asked: dict[str, Any] = _arguments(options) | {"seed": SEED, "generator_device": "cpu"}
    asked["size"] = f"{asked.pop('width')}x{asked.pop('height')}"
    make = _video if "num_frames" in asked else _picture

    def render(steps: int) -> tuple[float, bytes | None]:
        began = time.perf_counter()
        picture = make(url.rstrip("/"), asked | {"num_inference_steps": steps})
        return time.perf_counter() - began, picture

    steps = asked["num_inference_steps"]
    (one, _), (whole, picture) = render(1), render(steps)
    step_s = [(whole - one) / (steps - 1)] if steps > 1 else []
    return Render(step_s, pixels_of(picture) if picture else None)


def _picture(url: str, asked: Mapping[str, Any]) -> bytes | None:
    body = {"response_format": "b64_json", "output_format": "png", **asked}
    reply = _call("POST", f"{url}/v1/images/generations", body)
    return base64.b64decode(reply["data"][0]["b64_json"])


def _video(url: str, asked: Mapping[str, Any]) -> bytes | None:
    """Wait until it is made, and leave it on the server."""
    job = _call("POST", f"{url}/v1/videos", asked)
    while job["status"] != "completed":
        if job["status"] == "failed":
            raise CorestageError(f"{url} made no video: {job.get('error')}")
        time.sleep(_POLL_SECONDS)
        job = _call("GET", f"{url}/v1/videos/{job['id']}")
    return None


def _call(method: str, url: str, body: Mapping[str, Any] | None = None) -> Any:
    try:
        reply = _client().request(method, url, json=body)
    except httpx2.HTTPError as error:
        raise Unavailable(f"no answer from {url}: {error}") from None
    if reply.is_error:
        raise CorestageError(f"{url} answered {reply.status_code}: {reply.text[:500]}")
    return reply.json()


@cache
def _client() -> httpx2.Client:
    """Making one for each call would take CPU time from the server."""
    return httpx2.Client(timeout=None)
