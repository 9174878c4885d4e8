"""Find a model's files, in a folder or the Hugging Face cache, and download them when asked."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from corestage_stages import InvalidRequest, Unavailable

_WEIGHTS = "model.safetensors"
_SHARD_INDEX = f"{_WEIGHTS}.index.json"
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")


def is_hub_id(model: str) -> bool:
    return bool(_HUB_ID.fullmatch(model)) and not Path(model).exists()


def find(model: str, name: str) -> Path | None:
    """A file of the model, if it is on this machine. Never connects."""
    found = _hub().try_to_load_from_cache(model, name) if is_hub_id(model) else f"{model}/{name}"
    return Path(found) if isinstance(found, str) and os.path.isfile(found) else None


def search(repository: str, pattern: str) -> list[Path]:
    """Downloaded files that match, from any revision of a hub repository, oldest first."""
    cached = Path(_hub().constants.HF_HUB_CACHE, "--".join(["models", *repository.split("/")]))
    found = filter(Path.is_file, cached.glob(f"snapshots/*/{pattern}"))
    return sorted(found, key=lambda path: path.lstat().st_mtime)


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
    # Another program may have filled the cache, and had no use for the optional files.
    if is_hub_id(model) and not all(_hub().try_to_load_from_cache(model, n) for n in optional):
        with suppress(Unavailable, OSError):  # offline, or a read-only cache: use what is here
            _download_checkpoint(model, names, optional)


def _download_checkpoint(model: str, names: Sequence[str], optional: Sequence[str]) -> None:
    listed = published(model)
    sharded = _WEIGHTS not in listed and _SHARD_INDEX in listed
    pull(model, [*names, *(name for name in optional if name in listed)])
    if sharded:
        pull(model, [_SHARD_INDEX])
    pull(model, _weight_names(model))
    snapshot = weight_files(model)[0].parent
    absences = snapshot.parents[1] / ".no_exist" / snapshot.name  # the hub cache's own record
    for name in set(optional).difference(listed):
        absences.mkdir(parents=True, exist_ok=True)
        (absences / name).touch()


def published(model: str) -> list[str]:
    """A hub model's files. A mirror need not answer for a missing one as the hub does."""
    with _downloading("the list of files", model):
        return list(_hub().list_repo_files(model))


def weight_files(model: str) -> list[Path]:
    return [require(model, name) for name in _weight_names(model)]


def _weight_names(model: str) -> list[str]:
    if find(model, _WEIGHTS) or not (index := find(model, _SHARD_INDEX)):
        return [_WEIGHTS]
    return sorted(set(read_json(index)["weight_map"].values()))


def fetch(model: str, name: str, pull_as: str = "") -> Path | None:
    """Download one file from the hub. None when the model has no such file."""
    hub = _hub()
    with _downloading(name, model, pull_as), suppress(hub.errors.RemoteEntryNotFoundError):
        return Path(hub.hf_hub_download(model, name))
    return None


@contextmanager
def _downloading(what: str, model: str, pull_as: str = "") -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub's errors share no base class with its HTTP library's
        cause = " ".join(str(error.__cause__ or error).split())[:200]
        raise Unavailable(
            f"could not download {what} from {model} ({cause}); check the name and the network, "
            f"then run `corestage pull {pull_as or model}`"
        ) from error


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise InvalidRequest(f"{path} is not valid JSON: {error}") from error
    if not isinstance(content, dict):
        raise InvalidRequest(f"{path} does not hold a JSON object")
    return content


def _hub() -> ModuleType:
    """huggingface_hub, which is slow to import and reads its switches as it loads."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    import huggingface_hub.constants
    import huggingface_hub.errors

    return huggingface_hub
