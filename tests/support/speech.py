"""Recordings with transcripts."""

import json
import os
from pathlib import Path

VARIABLE = "CORESTAGE_SPEECH_DATA"


def speech_folder():
    return Path(os.environ[VARIABLE]).resolve() if os.environ.get(VARIABLE) else None


def recordings(manifest):
    """The lines of a manifest, each with the full path of its audio."""
    lines = map(json.loads, manifest.read_text().splitlines())
    return [line | {"audio": manifest.parent / line["audio"]} for line in lines]
