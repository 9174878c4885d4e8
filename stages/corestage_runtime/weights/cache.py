"""Files derived from a model's own (graphs, packed weights), built once and kept."""

import fcntl
import json
import logging
import mmap
import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import xxhash

from corestage_stages import Unavailable

log = logging.getLogger(__name__)

_MANIFEST = "manifest.json"


def cache_folder() -> Path:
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
    """
    origin = xxhash.xxh3_64_hexdigest(os.fsencode(sources[0].resolve()))
    folder = cache_folder() / f"{name}-{origin}"
    stamp = [f"{path.stat().st_size}:{path.stat().st_mtime_ns}" for path in sources]
    stamp += [checksum(_file_of(part)) for part in code]
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with Path(f"{folder}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            manifest = folder / _MANIFEST
            if not manifest.is_file() or manifest.read_bytes() != _manifest(folder, stamp):
                log.info("building %s; later starts reuse it", name)
                _rebuild(folder, stamp, build)
    except OSError as error:
        raise Unavailable(
            f"cannot build {name} in {folder.parent}: {error}; CORESTAGE_CACHE moves the cache"
        ) from error
    return folder


def _file_of(code: str | Path) -> Path:
    if isinstance(code, Path):
        return code
    spec = find_spec(code)
    if not (spec and spec.origin):
        raise ModuleNotFoundError(f"no module named {code!r}", name=code)
    return Path(spec.origin)


def _rebuild(folder: Path, stamp: list[str], build: Callable[[Path], None]) -> None:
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
        (draft / _MANIFEST).write_bytes(_manifest(draft, stamp))
        draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _manifest(folder: Path, stamp: list[str]) -> bytes:
    files = {p.name: checksum(p) for p in sorted(folder.iterdir()) if p.name != _MANIFEST}
    return json.dumps({"stamp": stamp, "files": files}, indent=1).encode()
