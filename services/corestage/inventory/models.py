"""The models on this machine, by the names that a config gives them. Nothing here connects."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from corestage.deployment.models import CONFIG_FILES, claimant, plugin_for
from corestage.inventory.derived import DerivedFolder, derived_folders
from corestage_runtime import hub, model_files
from corestage_runtime.gguf_naming import gguf_names
from corestage_stages import CorestageError, InvalidRequest

if TYPE_CHECKING:
    from huggingface_hub import CachedFileInfo, CachedRepoInfo, HFCacheInfo

_WEIGHTS = (".safetensors", ".onnx", ".gguf", ".bin", ".pt", ".pth")


@dataclass(frozen=True, kw_only=True)
class StoredModel:
    name: str
    """What `corestage pull` takes, or the path of a model that is in no cache."""
    plugin: str = ""
    """Empty if no installed plugin claims it."""
    complete: bool = True
    """False while its weights are lacking, as after an interrupted download."""
    repository: str = ""
    files: tuple["CachedFileInfo", ...] = ()
    """In the hub's cache, of every revision."""
    derived: tuple[DerivedFolder, ...] = ()

    @property
    def size_bytes(self) -> int:
        return size_of_files(self.files)

    @property
    def derived_bytes(self) -> int:
        return sum(folder.size_bytes for folder in self.derived)

    @property
    def own_files(self) -> list["CachedFileInfo"]:
        """Those that Corestage downloaded."""
        return [file for file in self.files if hub.download_receipt(file.file_path).exists()]

    @property
    def in_use(self) -> bool:
        return any(folder.in_use for folder in self.derived)


@dataclass(frozen=True)
class Caches:
    """What is in the two of them. A scan visits every file."""

    hub: "HFCacheInfo"
    derived: Sequence[DerivedFolder]

    @classmethod
    def scan(cls) -> Self:
        return cls(scan_hub_cache(), derived_folders())


def downloaded_models() -> list[StoredModel]:
    """The whole downloads that an installed plugin runs."""
    return [model for model in stored_models() if model.files and model.plugin and model.complete]


def stored_models(caches: Caches | None = None) -> list[StoredModel]:
    """Every model in the hub's cache, whoever put it there, and any other with derived files."""
    caches, by_source = caches or Caches.scan(), defaultdict(list)
    for folder in caches.derived:
        if folder.source:
            by_source[folder.source].append(folder)
    models, cached = [], set()
    for repository in caches.hub.repos:
        for name, files, complete in _models_in(repository):
            sources = {file.file_path.resolve() for file in files}
            cached |= sources
            models.append(
                StoredModel(
                    name=name,
                    plugin=_plugin_of(name),
                    complete=complete,
                    repository=repository.repo_id,
                    files=tuple(files),
                    derived=tuple(f for path in sorted(sources) for f in by_source.get(path, ())),
                )
            )
    elsewhere = {path: folders for path, folders in by_source.items() if path not in cached}
    return sorted([*models, *_local_models(elsewhere)], key=lambda model: model.name.lower())


def scan_hub_cache() -> "HFCacheInfo":
    library = hub.library()
    try:
        found: HFCacheInfo = library.scan_cache_dir(hub.hub_cache())
    except library.errors.CacheNotFound:
        found = library.HFCacheInfo(0, frozenset(), frozenset(), [])
    return found


def size_of_files(files: Sequence["CachedFileInfo"]) -> int:
    """Revisions share the files that did not change."""
    return sum({file.blob_path: file.size_on_disk for file in files}.values())


def _models_in(repository: "CachedRepoInfo") -> Iterator[tuple[str, list["CachedFileInfo"], bool]]:
    """Each with its files, and whether it is whole. Voices and GGUF files count one by one."""
    if repository.repo_type != "model":
        return
    files = defaultdict(list)
    for revision in repository.revisions:
        for file in revision.files:
            files[file.file_path.relative_to(revision.snapshot_path).as_posix()].append(file)
    parts = {
        name: list(map(str, model_files.gguf_parts(Path(first))))
        for first, name in gguf_names(repository.repo_id, files).items()
    }
    for graph in {name.removesuffix(".json") for name in files if name.endswith(".onnx.json")}:
        if claimant(voice := Path(graph).stem, {}):
            parts[voice] = [graph, f"{graph}.json"]
    for name, wanted in parts.items():
        complete = all(part in files for part in wanted)
        yield name, [file for part in wanted for file in files.pop(part, ())], complete
    if files:
        rest = [file for copies in files.values() for file in copies]
        yield repository.repo_id, rest, _has_weights(repository)


def _has_weights(repository: "CachedRepoInfo") -> bool:
    """In the revision that a stage would read."""
    if not (revision := repository.refs.get("main")):
        return False
    paths = {file.file_path for file in revision.files}
    for index in (path for path in paths if path.name.endswith(".safetensors.index.json")):
        shards = _read(index).get("weight_map", {}).values()
        here = [index.with_name(shard) in paths for shard in set(shards)]
        if any(here) and not all(here):
            return False
    voices = {path.with_suffix("") for path in paths if path.name.endswith(".onnx.json")}
    return any(path.suffix in _WEIGHTS and path.suffix != ".gguf" for path in paths - voices)


def _local_models(by_source: Mapping[Path, Sequence[DerivedFolder]]) -> Iterator[StoredModel]:
    """A model is the nearest folder with a config, or else the file itself."""
    by_model: dict[Path, list[DerivedFolder]] = defaultdict(list)
    for source in filter(Path.exists, by_source):
        above = () if source.suffix == ".gguf" else source.parents[:2]
        roots = [up for name in CONFIG_FILES for up in above if (up / name).is_file()]
        by_model[roots[0] if roots else source] += by_source[source]
    for path, folders in by_model.items():
        yield StoredModel(name=str(path), plugin=_plugin_of(str(path)), derived=tuple(folders))


def _plugin_of(model: str) -> str:
    with suppress(CorestageError, OSError):
        return plugin_for(model, offline=True).name
    return ""


def _read(path: Path) -> dict[str, Any]:
    """One model's damaged file must not hide the others."""
    with suppress(InvalidRequest, OSError):
        return model_files.read_json(path)
    return {}
