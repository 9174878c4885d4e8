"""Free a model's files, and the derived files that nothing can use any more."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from corestage.inventory.derived import DerivedFolder, derived_folders, unusable
from corestage.inventory.models import StoredModel, scan_hub_cache, size_of_files
from corestage_runtime import hub
from corestage_stages import Unavailable

if TYPE_CHECKING:
    from huggingface_hub import CachedFileInfo


@dataclass(frozen=True)
class Removed:
    freed_bytes: int
    kept_files: int
    """Those that another program downloaded."""
    kept_bytes: int


def remove(model: StoredModel, *, whoever_downloaded: bool = False) -> Removed:
    """Of a model that is in no cache, only the derived files go."""
    files = list(model.files) if whoever_downloaded else model.own_files
    kept = [file for file in model.files if file not in files]
    freed = _remove_downloads(model.repository, files) if files else 0
    return Removed(freed + _remove_derived(model.derived), len(kept), size_of_files(kept))


def prune() -> int:
    """Gives the bytes freed."""
    return _remove_derived(unusable(derived_folders()))


def _remove_derived(folders: Iterable[DerivedFolder]) -> int:
    freed = 0
    for folder in folders:
        _check_writable(folder.path)
        folder.remove()
        freed += folder.size_bytes
    return freed


def _check_writable(folder: Path) -> None:
    if folder.exists() and not os.access(folder, os.W_OK):
        raise Unavailable(f"cannot remove {folder}: it is read-only, or another user's")


def _remove_downloads(repository: str, files: Sequence["CachedFileInfo"]) -> int:
    cache, paths = scan_hub_cache(), {file.file_path for file in files}
    # Forks share the hashes of their revisions, so the library is shown this repository alone.
    repositories = [repo for repo in cache.repos if repo.cache_id == f"model/{repository}"]
    cache = replace(cache, repos=frozenset(repositories))
    revisions = [revision for repo in repositories for revision in repo.revisions]
    present = [file for revision in revisions for file in revision.files]
    chosen = [file for file in present if file.file_path in paths]
    if len(chosen) == len(present):
        deletion = cache.delete_revisions(*(revision.commit_hash for revision in revisions))
    else:
        deletion = cache.delete_files(*chosen)
    for repo in repositories:
        _check_writable(repo.repo_path)
    receipts = [hub.download_receipt(file.file_path) for file in chosen]
    deletion.execute()
    hub.mark_changed()
    if left := [path for path in paths if path.exists()]:  # the library only logs a refusal
        raise Unavailable(f"{left[0]} could not be removed; is it another user's?")
    for receipt in receipts:
        receipt.unlink(missing_ok=True)
    return int(deletion.expected_freed_size)
