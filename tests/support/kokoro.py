"""Kokoro with the hub's voices, or with those in the folder that CORESTAGE_KOKORO_VOICES names."""

import json
import os
from pathlib import Path

MODEL = "onnx-community/Kokoro-82M-v1.0-ONNX"
_VOICES = os.environ.get("CORESTAGE_KOKORO_VOICES")
SETTINGS = {"voices": str(Path(_VOICES).resolve())} if _VOICES else {}


def config(precision="auto"):
    keys = {"model": MODEL, "precision": precision}
    keys |= {f"settings.{name}": value for name, value in SETTINGS.items()}
    return "".join(f"stages.kokoro.{key} = {json.dumps(value)}\n" for key, value in keys.items())
