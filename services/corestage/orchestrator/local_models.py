"""The models that a server could load. These functions read the disk, and never connect."""

import os
from collections.abc import Collection, Sequence
from functools import cache
from pathlib import Path

from corestage.deployment.blueprint import StagePlan
from corestage.deployment.config import locate_model
from corestage.deployment.models import plugin_for
from corestage.deployment.selection import LocalModel
from corestage.inventory.models import downloaded_models
from corestage.records.info import ModelStatus, StageStatus
from corestage_runtime.machine.disk import size_of
from corestage_stages import Audio, InvalidRequest, Message, StageType
from corestage_stages.discovery import plugin_named

_JOBS = {"asr": "transcribe", "diarization": "speakers", "diffusion": "generate"}
_LONGEST_PATH, _LONGEST_PART = 4095, 255  # bytes, as Linux has them


def downloaded() -> list[LocalModel]:
    plugin = cache(plugin_named)
    return [LocalModel(m.name, plugin(m.plugin), m.size_bytes) for m in downloaded_models()]


def find(name: str, precision: str) -> LocalModel:
    path = os.fsencode(name) if name.isprintable() else b""
    if not 0 < len(path) <= _LONGEST_PATH or max(map(len, path.split(b"/"))) > _LONGEST_PART:
        raise InvalidRequest(f"{name[:100]!r} is not the name of a model")
    name = locate_model(name)
    sizes = {model.name: model.size_bytes for model in downloaded_models()}
    try:
        plugin = plugin_for(name, offline=True)
    except InvalidRequest:
        if meant := [model for model in sizes if model.endswith(f"/{name}")]:
            raise InvalidRequest(f"give the model's whole name: {' or '.join(meant)}") from None
        raise
    return LocalModel(name, plugin, sizes.get(name) or _size_at(name), precision)


def statuses(plans: Collection[StagePlan], stages: Collection[StageStatus]) -> list[ModelStatus]:
    """Of the models that the `plans` have, and then of the other downloaded ones."""
    stored = {model.name: model for model in downloaded()}
    types = {
        model: [plan.type for plan in plans if plan.config.model == model]
        for model in dict.fromkeys(plan.config.model for plan in plans)
    }
    types |= {
        name: list(model.plugin.stages) for name, model in stored.items() if name not in types
    }

    def status(model: str) -> ModelStatus:
        own = [stage for stage in stages if stage.model == model]
        return ModelStatus(
            model=model,
            job=_job(types[model]),
            state=_state({stage.state for stage in own}),
            size_bytes=stored[model].size_bytes if model in stored else _size_at(model),
            memory_bytes=sum(stage.memory_bytes for stage in own),
            stages=tuple(dict.fromkeys(stage.name for stage in own)),
        )

    return list(map(status, types))


def _job(stages: Sequence[StageType]) -> str:
    if any(Audio in stage.gives for stage in stages):
        return "speak"
    return "chat" if Message in stages[0].takes else _JOBS.get(stages[0].kind, "")


def _state(of_stages: set[str]) -> str:
    if of_stages & {"restarting", "unreachable", "failed"}:
        return "failed"
    if of_stages & {"starting", "loading"}:
        return "loading"
    return "loaded" if "ready" in of_stages else "unloaded"


def _size_at(model: str) -> int:
    """Of a model that is a file or a folder, and zero for any other."""
    return size_of(Path(model)) if os.path.isabs(model) else 0
