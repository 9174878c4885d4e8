"""A checkpoint in the diffusers layout: an index, and a folder for each component."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from corestage_runtime import model_files
from corestage_stages import InvalidRequest, Unavailable

INDEX = "model_index.json"
DENOISERS = ("transformer", "transformer_2", "unet")
_REPLACEABLE = ("transformer", "transformer_2")
# Never code, pickles, or second copies such as NAME.fp16.safetensors.
_WANTED = re.compile(r"[^./]+\.(json|txt|model|jinja|safetensors|safetensors\.index\.json)")
_WEIGHTS = re.compile(r"[^./]+\.safetensors")
_LIBRARIES = ("diffusers", "transformers", "stable_diffusion")  # the last has the safety checker


class Checkpoint:
    def __init__(self, model: str, settings: Mapping[str, str] = {}) -> None:
        """A stage's setting that is named after a transformer gives a GGUF file in its place."""
        index = model_files.require(model, INDEX)
        self.model, self.folder, self.index = model, index.parent, model_files.read_json(index)
        self.components: dict[str, tuple[str, str]] = {
            name: (entry[0], entry[1])
            for name, entry in self.index.items()
            if not name.startswith("_") and isinstance(entry, list) and all(entry)
        }
        """Each one's library and class."""
        self.pipeline = self.index.get("_class_name")
        unknown = [lib for lib, _ in self.components.values() if lib not in _LIBRARIES]
        if unknown or not isinstance(self.pipeline, str):
            raise InvalidRequest(f"{model} needs code of its own, which is never run")
        self.gguf = {name: settings[name] for name in _REPLACEABLE if settings.get(name)}
        """Each a path, or `owner/repo:QUANTISATION`."""
        for name, file in self.gguf.items():
            if name not in self.components:
                raise InvalidRequest(f"{model} has no {name} for {file} to replace")
            if not model_files.is_gguf(file):
                raise InvalidRequest(
                    f"{name} must be a GGUF file, or owner/repo:QUANTISATION, not {file!r}"
                )

    def config(self, component: str, name: str = "config.json") -> dict[str, Any]:
        """Empty when it has none."""
        path = self.folder / component / name
        return model_files.read_json(path) if path.is_file() else {}

    def weights(self, component: str) -> list[Path]:
        if first := model_files.gguf_file(self.gguf.get(component, "")):
            return model_files.gguf_parts(first)
        files = (self.folder / component).glob("*.safetensors")
        return sorted(path for path in files if _WEIGHTS.fullmatch(path.name))

    def check_whole(self) -> None:
        for name in self.components:
            if not (self.folder / name).is_dir():
                model_files.require(self.model, f"{name}/config.json")
            indices = (self.folder / name).glob("*.safetensors.index.json")
            for index in () if name in self.gguf else indices:
                for shard in set(model_files.read_json(index)["weight_map"].values()):
                    model_files.require(self.model, f"{name}/{shard}")
            if self.config(name).keys() & {"model_type", "_class_name"} and not self.weights(name):
                model_files.require(self.model, f"{name}/*.safetensors")


def pull(model: str, settings: Mapping[str, str] = {}) -> None:
    """Only the components' files: a repository often holds the whole model again beside them."""
    with suppress(Unavailable):
        Checkpoint(model, settings).check_whole()
        return
    model_files.pull(model, [INDEX])
    checkpoint = Checkpoint(model, settings)
    for file in checkpoint.gguf.values():
        model_files.pull_gguf(file)

    def needed(path: Path) -> bool:
        replaced = str(path.parent) in checkpoint.gguf and ".safetensors" in path.name
        ours = str(path.parent) in checkpoint.components and _WANTED.fullmatch(path.name)
        return bool(ours) and not replaced

    published = model_files.published(model) if model_files.is_hub_id(model) else []
    wanted = [name for name in published if needed(Path(name))]
    # Weights come last, so that having them all shows that the rest is here.
    model_files.pull(model, [INDEX, *sorted(wanted, key=lambda n: n.endswith(".safetensors"))])
    Checkpoint(model, settings).check_whole()
