"""Find the plugin that runs a model."""

import os
import sys
from collections.abc import Mapping
from functools import lru_cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from corestage.deployment.config import Config, locate_model, parse_config
from corestage_runtime import model_files
from corestage_runtime.gguf_naming import refuse_gguf_repository
from corestage_stages import InvalidRequest, Unavailable, discovery, hooks, not_found
from corestage_stages.discovery import Plugin

CONFIG_FILES = ("model_index.json", "config.json")  # of diffusers, and of transformers


def plugin_for(model: str, *, offline: bool = False) -> Plugin:
    """The hub is asked for the model's config only if nothing on this machine settles it."""
    config = next(filter(None, (model_files.find(model, name) for name in CONFIG_FILES)), None)
    plugin = claimant(model, _read(config))
    if not plugin and not config and model_files.is_hub_id(model):
        if offline:
            raise Unavailable(f"{model} is not downloaded; run `corestage pull {model}`")
        published = model_files.published(model)
        if name := next((name for name in CONFIG_FILES if name in published), None):
            plugin = claimant(model, _read(model_files.fetch(model, name)))
        if not plugin:
            refuse_gguf_repository(model, published)
    if plugin:
        return plugin
    known = os.path.exists(model) or model_files.is_hub_id(model)
    cause = "no plugin runs" if known else "found no file, folder or plugin for"
    failed = "".join(f"; {p.name!r} failed to load ({p.error})" for p in all_plugins() if p.error)
    raise InvalidRequest(
        f"{cause} the model {model!r}; `corestage plugins` lists the plugins{failed}"
    )


def config_for(
    model: str,
    pipeline: str,
    precision: str | None = None,
    settings: Mapping[str, str] | None = None,
) -> Config:
    """One pipeline of every stage that the model's plugin has.

    `precision` goes to the stages that offer it: a vocoder may stay in float.
    """
    model = locate_model(model)
    plugin = plugin_for(model)
    offered = {name for stage in plugin.stages for name in stage.precisions}
    if precision and precision not in offered:
        raise not_found("precision", precision, offered)
    stages = {
        f"{plugin.name}-{stage.kind}": {
            "model": model,
            "plugin": plugin.name,
            "kind": stage.kind,
            "precision": precision if precision in stage.precisions else None,
            "settings": settings or {},
        }
        for stage in plugin.stages
    }
    return parse_config({"stages": stages, "pipelines": {pipeline: {"stages": [*stages]}}})


def claimant(model: str, config: Mapping[str, Any]) -> Plugin | None:
    plugins = all_plugins()
    if config.get("model_type") not in ("llama", "qwen2", "qwen3"):
        # Any other model stays with a plugin that ran it before the chat plugin could.
        plugins.sort(key=lambda plugin: plugin.name == "chat")
    return next((plugin for plugin in plugins if plugin.claims(model, config)), None)


def all_plugins() -> list[Plugin]:
    """Loaded again only when the installed ones change: a server asks once for each download."""
    return list(_loaded_plugins((*sys.path, *entry_points(group=hooks.GROUP))))


@lru_cache(1)
def _loaded_plugins(_installed: object) -> list[Plugin]:
    return discovery.all_plugins()


def _read(config: Path | None) -> dict[str, Any]:
    return model_files.read_json(config) if config else {}
