"""The folders of derived files: what each was made from, and whether anything can still use it."""

import fcntl
import os
import re
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from corestage_runtime.machine.disk import size_of
from corestage_runtime.weights import cache

# Nothing else in the cache is touched, as CORESTAGE_CACHE may name a folder that holds more.
_FOLDER = re.compile(r".+-[\da-f]{16}(\.draft)?")


@dataclass(frozen=True)
class DerivedFolder:
    path: Path
    size_bytes: int
    source: Path | None
    """The model's file that it comes from, even by way of another folder. None if unknown."""

    @property
    def in_use(self) -> bool:
        """A process has loaded it, or is building it."""
        return _is_locked(self.path) or _is_locked(self._lock)

    @property
    def usable(self) -> bool:
        """Its sources are as they were, and the code that built it is still installed."""
        manifest = cache.read_manifest(self.path)
        return (
            self.path.suffix != ".draft"
            and bool(self.source and os.path.exists(self.source))
            and _unchanged(manifest.get("sources"), _stamp_of_source)
            and _unchanged(manifest.get("code"), lambda path: cache.checksum(Path(path)))
        )

    @property
    def damaged(self) -> bool:
        """Reads every byte."""
        return cache.read_manifest(self.path).get("files") != cache.checksums(self.path)

    @property
    def _lock(self) -> Path:
        return Path(str(self.path).removesuffix(".draft") + ".lock")

    def remove(self) -> None:
        with suppress(FileNotFoundError):
            shutil.rmtree(self.path)
        if not _is_locked(self._lock):
            self._lock.unlink(missing_ok=True)


def derived_folders() -> list[DerivedFolder]:
    paths = [path for path in sorted(cache.cache_folder().glob("*")) if _is_derived(path)]
    return [DerivedFolder(path, size_of(path), _first_source(path)) for path in paths]


def unusable(folders: Iterable[DerivedFolder]) -> list[DerivedFolder]:
    return [folder for folder in folders if not (folder.in_use or folder.usable)]


def _is_derived(path: Path) -> bool:
    if not (_FOLDER.fullmatch(path.name) and path.is_dir()) or path.is_symlink():
        return False
    return "stamp" in cache.read_manifest(path) or os.path.exists(
        str(path).removesuffix(".draft") + ".lock"
    )


def _first_source(folder: Path, depth: int = 8) -> Path | None:
    sources = cache.read_manifest(folder).get("sources")
    if not (depth and sources and isinstance(sources, dict)):
        return None
    source = cache.source_path(name := next(iter(sources)))
    if name.startswith("derived:"):
        return _first_source(source.parent, depth - 1)
    return source


def _stamp_of_source(name: str) -> str:
    return cache.source_stamp(cache.source_path(name))


def _unchanged(stamps: object, stamp: Callable[[str], str]) -> bool:
    try:
        return isinstance(stamps, dict) and all(stamp(p) == s for p, s in stamps.items())
    except OSError:
        return False


def _is_locked(path: Path) -> bool:
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except OSError:
        return False
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:  # any other error is from a file system that has no locks
        return isinstance(error, BlockingIOError)
    finally:
        os.close(descriptor)
    return False
