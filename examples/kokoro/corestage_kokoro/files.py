"""The model's files, in a folder or the Hugging Face cache."""

import os
from collections.abc import Mapping
from pathlib import Path

from corestage_stages import Unavailable

REPOSITORY = "onnx-community/Kokoro-82M-v1.0-ONNX"
GRAPH, TOKENIZER = "onnx/model.onnx", "tokenizer.json"


def folder(model: str) -> Path:
    """Never connects. What it gives need not exist."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from huggingface_hub import try_to_load_from_cache

    cached = not os.path.isdir(model) and try_to_load_from_cache(model, TOKENIZER)
    return Path(cached).parent if isinstance(cached, str) else Path(model)


def voices(model: str, settings: Mapping[str, str]) -> list[Path]:
    return sorted(Path(settings.get("voices") or folder(model) / "voices").glob("??_*.bin"))


def pull(model: str, settings: Mapping[str, str]) -> None:
    lacks_voices = "voices" not in settings and not voices(model, settings)
    if os.path.isdir(model) or ((folder(model) / GRAPH).is_file() and not lacks_voices):
        return
    from huggingface_hub import snapshot_download

    try:
        snapshot_download(model, allow_patterns=[GRAPH, TOKENIZER, *["voices/*"] * lacks_voices])
    except Exception as error:
        raise Unavailable(f"could not download {model}: {error}") from error
