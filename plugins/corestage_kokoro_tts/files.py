"""The model's files, in a folder or the Hugging Face cache."""

from collections.abc import Mapping
from pathlib import Path

from corestage_runtime import model_files

FRAME_FORMAT = "kokoro.features"
REPOSITORY = "onnx-community/Kokoro-82M-v1.0-ONNX"
GRAPH, TOKENIZER = "onnx/model.onnx", "tokenizer.json"
_VOICES = "??_*.bin"


def voices(model: str, settings: Mapping[str, str]) -> dict[str, Path]:
    """By name. Never connects."""
    if "voices" not in settings and model_files.is_hub_id(model):
        found = model_files.search(model, f"voices/{_VOICES}")
    else:
        found = list(
            Path(settings.get("voices") or Path(model, "voices")).expanduser().glob(_VOICES)
        )
    return {path.stem: path for path in sorted(found, key=lambda path: path.stem)}


def pull(model: str, settings: Mapping[str, str]) -> None:
    """The voices come first, so that the graph is here only if a pull of them has ended."""
    if "voices" not in settings and model_files.is_hub_id(model):
        have_graph = model_files.find(model, GRAPH)
        if not (have_graph and voices(model, settings)):
            names = model_files.published(model)
            model_files.pull(model, [n for n in names if Path(n).match(f"voices/{_VOICES}")])
    model_files.pull(model, [TOKENIZER, GRAPH])
