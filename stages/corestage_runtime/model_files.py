"""Find a model's files, in a folder or the Hugging Face cache, and download them when asked."""

import glob
import json
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from corestage_runtime import hub
from corestage_runtime.gguf_naming import (
    choose_gguf,
    gguf_models,
    gguf_parts,
    quantisation,
    refuse_gguf_repository,
)
from corestage_stages import InvalidRequest, Unavailable, not_found

__all__ = [
    "fetch",
    "find",
    "gguf_file",
    "gguf_parts",
    "is_gguf",
    "is_hub_id",
    "published",
    "pull",
    "pull_checkpoint",
    "pull_gguf",
    "read_json",
    "require",
    "search",
    "weight_files",
]

_WEIGHTS = "model.safetensors"
_SHARD_INDEX = f"{_WEIGHTS}.index.json"
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_HUB_GGUF = re.compile(rf"({_HUB_ID.pattern}):(.+)")  # the repository, and a quantisation or file


def is_hub_id(model: str) -> bool:
    """Whether it is an `owner/name` on the hub, and no path on this machine."""
    return bool(_HUB_ID.fullmatch(model)) and not Path(model).exists()


def find(model: str, name: str) -> Path | None:
    """A file of the model, if it is on this machine. Never connects."""
    if is_hub_id(model):
        found = hub.library().try_to_load_from_cache(model, name)
    else:
        found = f"{model}/{name}"
    return Path(found) if isinstance(found, str) and os.path.isfile(found) else None


def search(repository: str, pattern: str) -> list[Path]:
    """Downloaded files that match, from any revision of a hub repository, oldest first."""
    found = filter(Path.is_file, _snapshots(repository).glob(f"*/{pattern}"))
    return sorted(found, key=lambda path: path.lstat().st_mtime)


def _snapshots(repository: str) -> Path:
    folder = "--".join(["models", *repository.split("/")])
    return hub.hub_cache() / folder / "snapshots"


def require(model: str, name: str) -> Path:
    """A file of the model, or an error that says how to get it. Never connects."""
    if path := find(model, name):
        return path
    if is_hub_id(model):
        raise Unavailable(f"{name} is not downloaded; run `corestage pull {model}`")
    raise InvalidRequest(f"the model folder {model} has no {name}")


def pull(model: str, names: Sequence[str]) -> None:
    """Download a hub model's files, unless all of them are here already."""
    if not is_hub_id(model):
        for name in names:
            require(model, name)
        return
    # Downloading one file can move the cache to a newer revision, so ask again for them all.
    if not all(find(model, name) for name in names):
        for name in names:
            if not fetch(model, name):
                raise InvalidRequest(f"{model} has no file {name} on the hub")


def pull_checkpoint(model: str, names: Sequence[str], optional: Sequence[str] = ()) -> None:
    """`pull`, and also the weights, whole or in shards, and the `optional` files that exist."""
    try:
        for name in names:
            require(model, name)
        weight_files(model)
    except Unavailable:
        _download_checkpoint(model, names, optional)
        return
    if is_hub_id(model):
        with suppress(Unavailable):  # offline, or a read-only cache: use what is here
            _complete(model, optional)


def _download_checkpoint(model: str, names: Sequence[str], optional: Sequence[str]) -> None:
    listed = published(model)
    refuse_gguf_repository(model, listed)
    sharded = _WEIGHTS not in listed and _SHARD_INDEX in listed
    pull(model, [*names, *(name for name in optional if name in listed)])
    if sharded:
        pull(model, [_SHARD_INDEX])
    pull(model, _weight_names(model))
    for name in set(optional).difference(listed):
        hub.record_absence(weight_files(model)[0].parent / name)


def _complete(model: str, optional: Sequence[str]) -> None:
    """Another program may have filled the cache, and had no use for the optional files.

    They come from the revision that is here. Asking for the newest would move the cache to it,
    and leave a model that worked without its weights if the disk or the network then failed.
    """
    snapshot = weight_files(model)[0].parent
    cached = hub.library().try_to_load_from_cache
    lacking = [n for n in optional if not (cached(model, n) or hub.is_absent(snapshot / n))]
    if not lacking or not os.access(snapshot, os.W_OK):
        return
    listed = published(model, revision=snapshot.name)
    for name in lacking:
        if name not in listed or not fetch(model, name, revision=snapshot.name):
            hub.record_absence(snapshot / name)


def published(model: str, pull_as: str = "", *, revision: str = "main") -> list[str]:
    """A hub model's files. A mirror need not answer for a missing one as the hub does."""
    with hub.downloading("the list of files", model, pull_as):
        return list(hub.library().list_repo_files(model, revision=revision))


def weight_files(model: str) -> list[Path]:
    """The model's safetensors file, or all of its shards. Never connects."""
    return [require(model, name) for name in _weight_names(model)]


def _weight_names(model: str) -> list[str]:
    if find(model, _WEIGHTS) or not (index := find(model, _SHARD_INDEX)):
        return [_WEIGHTS]
    return sorted(set(read_json(index)["weight_map"].values()))


def is_gguf(model: str) -> bool:
    """Whether it names a GGUF file: by its path, or as `owner/repo:Q4_K_M`. Never connects."""
    if os.path.isdir(model):
        return False
    if model.lower().endswith(".gguf"):
        return True
    if os.path.isfile(model):
        with suppress(OSError), open(model, "rb") as file:
            return file.read(4) == b"GGUF"
    return _hub_gguf(model) is not None


def gguf_file(model: str) -> Path | None:
    """The model's GGUF file, or its first part. None for any other model. Never connects."""
    if not is_gguf(model):
        return None
    if on_hub := _hub_gguf(model):
        if path := _downloaded_gguf(*on_hub):
            return path
        raise Unavailable(f"{model} is not downloaded; run `corestage pull {model}`")
    parts = gguf_parts(Path(model))
    for part in parts:
        if not part.is_file():
            raise InvalidRequest(f"found no file {part}")
    return parts[0]


def pull_gguf(model: str) -> None:
    """Download the file that `owner/repo:Q4_K_M` names, unless it is here already."""
    on_hub = _hub_gguf(model)
    if not on_hub:
        gguf_file(model)
        return
    repository, wanted = on_hub
    if _downloaded_gguf(repository, wanted):
        return
    names = gguf_models(published(repository, pull_as=model))
    if not names:
        raise InvalidRequest(f"{repository} has no GGUF file; name it without ':{wanted}'")
    name = choose_gguf(names, wanted)
    if not name:
        raise not_found("quantisation", wanted, set(map(quantisation, names)))
    for part in gguf_parts(Path(name)):
        if not fetch(repository, str(part), pull_as=model):
            raise InvalidRequest(f"{repository} has no file {part} on the hub")


def _hub_gguf(model: str) -> tuple[str, str] | None:
    named = _HUB_GGUF.fullmatch(model)
    return (named[1], named[2]) if named and not os.path.exists(model) else None


def _downloaded_gguf(repository: str, wanted: str) -> Path | None:
    """From any revision: pulling a second quantisation can move the cache to a newer one."""
    paths = {}
    for path in search(repository, "**/*.gguf"):
        if all(part.is_file() for part in gguf_parts(path)):
            _revision, *name = path.relative_to(_snapshots(repository)).parts
            paths["/".join(name)] = path
    chosen = choose_gguf(gguf_models(paths), wanted)
    return paths[chosen] if chosen else None


def fetch(model: str, name: str, pull_as: str = "", *, revision: str = "main") -> Path | None:
    """Download one file from the hub. None when the model has no such file."""
    library = hub.library()
    with hub.downloading(name, model, pull_as), suppress(library.errors.RemoteEntryNotFoundError):
        earlier = {file.lstat().st_ino for file in search(model, glob.escape(name))}
        path = Path(library.hf_hub_download(model, name, revision=revision))
        if path.lstat().st_ino not in earlier:
            hub.record_download(path)
        return path
    return None


def downloads_changed_at() -> int:
    """Changes when we download or remove a file, or anyone adds a repository. It costs one stat."""
    try:
        return hub.hub_cache().stat().st_mtime_ns
    except OSError:
        return 0


def read_json(path: Path) -> dict[str, Any]:
    """A file that must hold a JSON object."""
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise InvalidRequest(f"{path} is not valid JSON: {error}") from error
    if not isinstance(content, dict):
        raise InvalidRequest(f"{path} does not hold a JSON object")
    return content
