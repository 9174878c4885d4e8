"""`corestage models` and `corestage rm`."""

import json
import os
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from corestage.cli import flags
from corestage.cli.terminal import print_table
from corestage.inventory.sizes import format_size
from corestage_stages import InvalidRequest, not_found

if TYPE_CHECKING:
    from corestage.inventory.models import StoredModel

_LOADED = ("ready", "draining")  # states of a stage


def models(
    server: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Also show what this server has loaded.")
    ] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Also list other programs' models that no plugin runs.")
    ] = False,
    as_json: flags.Json = False,
) -> None:
    """List the models on this machine, with the size of what was downloaded and derived."""
    from corestage.inventory.derived import unusable
    from corestage.inventory.models import Caches, StoredModel, stored_models

    stages = _loaded_stages(server) if server else None
    stored = stored_models(caches := Caches.scan())
    stored = [m for m in stored if everything or m.plugin or m.derived or m.own_files]
    stored += [StoredModel(name=n) for n in stages or () if all(n != m.name for m in stored)]
    rows = [_facts(model, stages) for model in stored]
    unused = sum(folder.size_bytes for folder in unusable(caches.derived))
    if caches.hub.warnings:
        print(
            "warning: some of the hub's cache is damaged: run `corestage doctor`", file=sys.stderr
        )
    if as_json:
        print(json.dumps({"models": rows, "unused_bytes": unused}, indent=2))
        return
    if rows:
        print_table(("Model", "Plugin", "Downloaded", "Derived", "Notes"), map(_cells, rows))
        total = sum(row["size_bytes"] + row["derived_bytes"] for row in rows)
        print(f"\n{format_size(total)} in all")
    else:
        print("No model is downloaded. `corestage pull` gets the starter preset's.")
    if unused:
        print(f"{format_size(unused)} of derived files are of no use: run `corestage rm --unused`")


def _loaded_stages(server: str) -> dict[str, list[str]]:
    """By model."""
    from corestage.client import Client

    loaded: dict[str, list[str]] = {}
    with Client(server) as client:
        for stage in client.status(timeout=10):
            if stage.state in _LOADED:
                loaded.setdefault(stage.model, []).append(stage.name)
    return loaded


def _facts(model: "StoredModel", stages: Mapping[str, list[str]] | None) -> dict[str, Any]:
    return {
        "model": model.name,
        "plugin": model.plugin,
        "size_bytes": model.size_bytes,
        "derived_bytes": model.derived_bytes,
        "complete": model.complete,
        "other_programs_files": len(model.files) - len(model.own_files),
        "in_use": model.in_use,
        "loaded": None if stages is None else model.name in stages,
        "stages": (stages or {}).get(model.name, []),
    }


def _cells(row: Mapping[str, Any]) -> list[str]:
    notes = []
    if row["loaded"]:
        notes.append(f"loaded as {', '.join(row['stages'])}")
    elif row["in_use"]:
        notes.append("in use")
    if not row["complete"]:
        notes.append("lacks weights")
    if row["other_programs_files"]:
        notes.append("shared")
    sizes = [format_size(row[key]) if row[key] else "-" for key in ("size_bytes", "derived_bytes")]
    return [row["model"], row["plugin"] or "-", *sizes, "; ".join(notes)]


def rm(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="MODEL...", help="As `corestage models` lists them."),
    ] = None,
    shared: Annotated[
        bool, typer.Option("--shared", help="Also remove what another program downloaded.")
    ] = False,
    force: Annotated[bool, typer.Option("--force", help="Even if a stage is using it.")] = False,
    unused: Annotated[
        bool, typer.Option("--unused", help="Only prune the derived files that are of no use.")
    ] = False,
) -> None:
    """Remove downloaded models and what was derived from them. Your own folders are left alone."""
    from corestage.inventory.models import stored_models
    from corestage.inventory.removal import prune

    if not (names or unused):
        raise InvalidRequest("name a model that `corestage models` lists, or pass --unused")
    stored = stored_models()
    chosen = {model.name: model for model in (_named(name, stored) for name in names or ())}
    for model in chosen.values():
        if model.in_use and not force:
            raise InvalidRequest(
                f"a running stage is using {model.name}, so nothing was removed; "
                "run `corestage unload` or stop the server first, or pass --force"
            )
    whole = [_remove(model, shared) for model in chosen.values()]
    if (pruned := prune()) or unused:
        print(f"pruned {format_size(pruned)} of derived files that were of no use")
    raise typer.Exit(0 if all(whole) else 1)


def _named(name: str, stored: Sequence["StoredModel"]) -> "StoredModel":
    name = name.strip()
    known = {model.name: model for model in stored}
    if model := known.get(name) or known.get(os.path.realpath(os.path.expanduser(name))):
        return model
    alike = [model for model in stored if model.files and model.name.lower() == name.lower()]
    if len(alike) != 1:
        raise not_found("model", name, known)
    return alike[0]


def _remove(model: "StoredModel", shared: bool) -> bool:
    """Whether the model is gone."""
    from corestage.inventory.removal import remove

    removed = remove(model, whoever_downloaded=shared)
    freed = format_size(removed.freed_bytes)
    if not model.files:
        print(f"removed what was derived from {model.name}, which freed {freed}")
    elif not removed.kept_files:
        print(f"removed {model.name}, which freed {freed}")
    else:
        print(
            f"kept {removed.kept_files} file(s) of {model.name} "
            f"({format_size(removed.kept_bytes)}), and freed {freed}: another program or an "
            "earlier Corestage downloaded them, and --shared removes them too",
            file=sys.stderr,
        )
    return not removed.kept_files
