"""Memory and disks against what a config needs, and the health of the two caches."""

import hashlib
import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from corestage.deployment.blueprint import Blueprint
from corestage.doctor.finding import Finding
from corestage.inventory.derived import DerivedFolder, unusable
from corestage.inventory.models import Caches, StoredModel
from corestage.inventory.sizes import PROCESS_BYTES, download_size, format_size
from corestage.stack.folders import jobs_folder
from corestage_runtime import hub, model_files
from corestage_runtime.machine.disk import free_bytes, nearest_existing, size_of
from corestage_runtime.weights.cache import cache_folder

_SPARE_BYTES = 500e6  # with less, an upload or a job's result may not fit


def check_memory(
    blueprint: Blueprint, stored: Mapping[str, StoredModel], available: int
) -> Iterator[Finding]:
    """Weights are counted as they are published, though rounding often makes them smaller."""
    stages = [stage for stage in blueprint.local_stages if not stage.config.lazy]
    sizes = {stage.config.model: _size(stage.config.model, stored) for stage in stages}
    needed = sum(sizes.values()) + PROCESS_BYTES * (len(stages) + 1)
    text = (
        f"{format_size(available)} is available, and the config takes roughly {format_size(needed)}"
    )
    if unknown := [model for model, size in sizes.items() if not size]:
        text += f" without {', '.join(unknown)}, whose size is unknown"
    if needed <= available:
        yield Finding("ok", "memory", text)
        return
    advice = (
        "The kernel may kill a stage. Choose smaller models or a lower precision, give stages "
        "`lazy` and `unload_after`, or raise the memory limit. A server that is running now counts "
        "against what is available."
    )
    yield Finding("warning", "memory", text, advice)


def _size(model: str, stored: Mapping[str, StoredModel]) -> int:
    if os.path.exists(model):
        return size_of(Path(model))
    here = stored.get(model)
    return here.size_bytes if here and here.complete else download_size(model) or 0


def check_disks(blueprint: Blueprint, stored: Mapping[str, StoredModel]) -> Iterator[Finding]:
    models = {stage.config.model for stage in blueprint.local_stages}
    whole = {name for name, model in stored.items() if model.complete}
    lacking = [
        model
        for model in sorted(models - whole)
        if download_size(model) or model in stored or model_files.is_hub_id(model)
    ]
    if lacking:
        advice = "`corestage pull` with the same config gets them now; else `serve` does."
        yield Finding("warning", "models", f"not downloaded: {', '.join(lacking)}", advice)
    to_download = sum(_size(model, stored) for model in lacking)
    underived = [model for model in models if not (model in stored and stored[model].derived)]
    to_derive = sum(_size(model, stored) for model in underived) // 2  # int8, from 16 bits
    folders = [
        ("downloads", hub.hub_cache(), to_download, "HF_HOME"),
        ("derived files", cache_folder(), to_derive, "CORESTAGE_CACHE"),
        ("jobs", jobs_folder(blueprint.server), 1, "`jobs` under [server]"),
        ("temporary files", Path(tempfile.gettempdir()), 1, "TMPDIR"),
    ]
    for what, folder, needed, setting in folders:
        on_disk = sum(size for _, other, size, _ in folders if _device(other) == _device(folder))
        yield _check_disk(f"{folder}, for {what},", folder, on_disk if needed else 0, setting)


def _device(folder: Path) -> int:
    return nearest_existing(folder).stat().st_dev


def _check_disk(name: str, folder: Path, needed: int, setting: str) -> Finding:
    """`needed` is for all that is to come to its disk, or zero if nothing comes to this folder."""
    existing, free = nearest_existing(folder), free_bytes(folder)
    if not (existing.is_dir() and os.access(existing, os.W_OK | os.X_OK)):
        if not needed:
            return Finding("ok", "disk", f"{name} is read-only, and has the config's models")
        advice = f"Let this user write to {existing}, or move the folder with {setting}."
        return Finding("problem", "disk", f"{name} cannot be written", advice)
    text = f"{name} has {format_size(free)} free"
    advice = f"Make room with `corestage models` and `corestage rm`, or move it with {setting}."
    if free < needed:
        wanted = f", and about {format_size(needed)} is to come" * (needed > 1e6)
        return Finding("problem", "disk", text + wanted, advice)
    if free < needed + _SPARE_BYTES:
        return Finding("warning", "disk", text, advice)
    return Finding("ok", "disk", text)


def check_caches(caches: Caches, stored: Sequence[StoredModel], verify: bool) -> Iterator[Finding]:
    findings = [*_check_downloads(caches, stored, verify), *_check_derived(caches.derived, verify)]
    how = "match their checksums" if verify else "are in order; --verify reads every byte"
    yield from findings or [Finding("ok", "caches", f"the files {how}")]


def _check_downloads(
    caches: Caches, stored: Sequence[StoredModel], verify: bool
) -> Iterator[Finding]:
    for warning in caches.hub.warnings:
        advice = f"Delete that entry of {hub.hub_cache()}, and pull the model again."
        yield Finding("warning", "caches", str(warning), advice)
    if size := caches.hub.incomplete_size_on_disk:
        text = f"downloads that were killed, or are under way, hold {format_size(size)}"
        advice = f"When none is running, delete {hub.hub_cache()}/*/blobs/*.incomplete."
        yield Finding("warning", "caches", text, advice)
    for model in stored if verify else ():
        blobs = {file.blob_path: file.file_name for file in model.files if model.plugin}
        for name in (name for blob, name in blobs.items() if _is_damaged(blob)):
            advice = f"Run `corestage rm --shared {model.name}`, and pull it again."
            yield Finding("problem", "caches", f"{name} of {model.name} is damaged", advice)


def _is_damaged(blob: Path) -> bool:
    """The hub's cache names a large file by its SHA-256."""
    if not re.fullmatch(r"[\da-f]{64}", blob.name):
        return False
    with blob.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() != blob.name


def _check_derived(folders: Sequence[DerivedFolder], verify: bool) -> Iterator[Finding]:
    if unused := unusable(folders):
        size = format_size(sum(folder.size_bytes for folder in unused))
        text = f"{size} of derived files are of no use"
        yield Finding("warning", "caches", text, "Run `corestage rm --unused`.")
    for folder in folders if verify else ():
        if folder.usable and folder.damaged:
            advice = "The model's next load builds it again. If this recurs, check the disk."
            yield Finding("warning", "caches", f"{folder.path} is damaged", advice)
