"""Files derived from a model's own (graphs, packed weights), built once and kept."""

import errno
import fcntl
import json
import logging
import mmap
import os
import re
import shutil
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import xxhash

from corestage_runtime.hub import hub_cache
from corestage_runtime.machine.disk import free_bytes, is_full, is_read_only
from corestage_stages import Unavailable

log = logging.getLogger(__name__)

MANIFEST = "manifest.json"
_NO_ROOM = 64 << 10  # bytes
_MOST_HELD = 128
_held: dict[Path, int] = {}  # a descriptor for each folder that this process uses
_holding = threading.Lock()


def cache_folder() -> Path:
    """Where derived files are kept."""
    base = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("CORESTAGE_CACHE") or base / "corestage")


def in_huge_pages(path: Path) -> mmap.mmap:
    """Weights are read a tenth faster from huge pages. Whoever first reads a file decides that."""
    with path.open("rb") as file:
        data = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
    with suppress(OSError):  # not every kernel has them
        data.madvise(mmap.MADV_HUGEPAGE)
    return data


def checksum(path: Path) -> str:
    return xxhash.xxh3_128_hexdigest(in_huge_pages(path) if path.stat().st_size else b"")


def derived(
    name: str, sources: Sequence[Path], code: Sequence[str | Path], build: Callable[[Path], None]
) -> Path:
    """The folder that `build` fills from `sources`, built now if missing, damaged or stale.

    It is stale once a source's size or time changes, or any of the `code` that builds it,
    which is named by its modules, and by the paths of its libraries.
    A folder appears only when it is whole, and processes that want the same one build it once.
    One that is whole is used without writing anything, so the cache may be read-only.
    """
    source_stamps = [(source_name(path), source_stamp(path)) for path in sources]
    origin, first_stamp = source_stamps[0]
    if origin.startswith("hub:"):  # or two hub caches with the same model would rebuild in turn
        origin += first_stamp
    folder = cache_folder() / f"{name}-{xxhash.xxh3_64_hexdigest(os.fsencode(origin))}"
    code_stamps = [(str(path.absolute()), checksum(path)) for path in map(_file_of, code)]
    recipe = {
        "stamp": [stamp for _, stamp in source_stamps + code_stamps],
        "sources": dict(source_stamps),
        "code": dict(code_stamps),
    }
    try:
        if not _reuse(folder, recipe):
            folder.parent.mkdir(parents=True, exist_ok=True)
            with Path(f"{folder}.lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if not _reuse(folder, recipe):
                    log.info("building %s; later starts reuse it", name)
                    _rebuild(folder, recipe, build)
        _hold(folder)
    except Exception as error:  # libraries in other languages report a full disk in their own way
        if not (isinstance(error, OSError) or is_full(error)):
            raise
        raise Unavailable(f"cannot build {name} in {folder.parent}: {_cause(error)}") from error
    return folder


def source_stamp(path: Path) -> str:
    """For a file in either cache, it is still the same in an archive or an image of that cache."""
    path = path.resolve()
    if source_name(path).startswith("derived:"):
        return checksum(path)
    stat = path.stat()
    time = int(stat.st_mtime) if _is_blob(path) else stat.st_mtime_ns
    return f"{stat.st_size}:{time}"


def read_manifest(folder: Path) -> dict[str, Any]:
    """Empty if it is missing or damaged."""
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
    except (OSError, ValueError):
        return {}
    return manifest if isinstance(manifest, dict) else {}


def checksums(folder: Path) -> dict[str, str]:
    files = (path for path in sorted(folder.iterdir()) if not path.name.startswith(MANIFEST))
    return {path.name: checksum(path) for path in files}


def source_name(source: Path) -> str:
    """For a file in either cache, it counts from that cache, which may be mounted anywhere."""
    path, cache = source.resolve(), cache_folder().resolve()
    if path.parent.parent == cache and path.with_name(MANIFEST).exists():
        return f"derived:{path.relative_to(cache)}"
    if _is_blob(path) and path.is_relative_to(hub := hub_cache().resolve()):
        return f"hub:{path.relative_to(hub)}"
    return str(path)


def source_path(name: str) -> Path:
    """The inverse of `source_name`."""
    cache, _, within = name.partition(":")
    if cache == "derived":
        return cache_folder().resolve() / within
    return hub_cache().resolve() / within if cache == "hub" else Path(name)


def _is_blob(path: Path) -> bool:
    """The hub's cache names a file by its content."""
    return bool(re.fullmatch(r"[\da-f]{40,64}", path.name))


def _file_of(code: str | Path) -> Path:
    if isinstance(code, Path):
        return code
    spec = find_spec(code)
    if not (spec and spec.origin):
        raise ModuleNotFoundError(f"no module named {code!r}", name=code)
    return Path(spec.origin)


def _reuse(folder: Path, recipe: dict[str, Any]) -> bool:
    kept = read_manifest(folder)
    try:
        if kept.get("stamp") != recipe["stamp"] or kept.get("files") != checksums(folder):
            return False
    except FileNotFoundError:  # another process is replacing it
        return False
    if kept | recipe != kept:  # the code has moved, and pruning must know where to
        with suppress(OSError):
            _write_manifest(folder, kept | recipe)
    return True


def _rebuild(folder: Path, recipe: dict[str, Any], build: Callable[[Path], None]) -> None:
    draft = Path(f"{folder}.draft")
    for old in (folder, draft):
        shutil.rmtree(old, ignore_errors=True)
    draft.mkdir()
    try:
        build(draft)
        for path in draft.iterdir():
            with path.open("rb") as file:  # writing left it in small pages
                os.fsync(file)
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        _write_manifest(draft, recipe | {"files": checksums(draft)})
        draft.rename(folder)
    except Exception as error:
        # Some libraries say only that they could not write. Look before the draft is removed.
        if free_bytes(draft) < _NO_ROOM:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)) from error
        raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _write_manifest(folder: Path, manifest: dict[str, Any]) -> None:
    draft = folder / f"{MANIFEST}.{os.urandom(4).hex()}"
    try:
        draft.write_text(json.dumps(manifest, indent=1))
        draft.replace(folder / MANIFEST)
    finally:
        draft.unlink(missing_ok=True)


def _hold(folder: Path) -> None:
    """A shared lock on the folder tells `corestage rm` that a process uses it."""
    descriptor = os.open(folder, os.O_RDONLY)
    with suppress(OSError):  # not every file system has locks
        fcntl.flock(descriptor, fcntl.LOCK_SH)
    with _holding:
        if folder in _held:
            os.close(_held.pop(folder))
        _held[folder] = descriptor
        if len(_held) > _MOST_HELD:
            os.close(_held.pop(next(iter(_held))))


def _cause(error: Exception) -> str:
    if is_full(error):
        return (
            "the disk is full (No space left); make room with `corestage rm`, "
            "or move the cache with CORESTAGE_CACHE"
        )
    if is_read_only(error):
        return (
            f"{error}; load the model once where the cache can be written, "
            "or set CORESTAGE_CACHE to a folder that can"
        )
    return f"{error}; CORESTAGE_CACHE moves the cache"
