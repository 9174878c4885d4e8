"""What every benchmark needs to know of this machine."""

import json
import os
import platform
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from corestage.deployment.speakers import DEFAULT_MODEL
from corestage_runtime.audio.smart_turn import REPOSITORY
from corestage_runtime.native import kernel_names
from tests.support.servers import CORESTAGE
from tests.support.speech import VARIABLE, speech_folder

THREADS = len(os.sched_getaffinity(0))


def speech_data() -> Path:
    folder: Path | None = speech_folder()
    return folder or sys.exit(f"set {VARIABLE} to a folder of recordings; see docs/development.md")


def speaker_model() -> str:
    return os.environ.get("CORESTAGE_SPEAKER_MODEL", DEFAULT_MODEL)


def turn_model_name() -> str:
    return os.environ.get("CORESTAGE_TURN_MODEL", REPOSITORY)


def machine() -> str:
    about = dict(re.findall(r"(model name|cpu family)\s*: (.*)", Path("/proc/cpuinfo").read_text()))
    name, family = about.get("model name", platform.machine()), about.get("cpu family", "?")
    return f"{THREADS} CPUs of {name} (family {family}, {kernel_names()[0]})"


def bench(*arguments: str) -> dict[str, Any]:
    """The result file of `corestage bench`."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([*CORESTAGE, "bench", *arguments, f"--output-dir={folder}"], check=True)
        return dict(json.loads(next(Path(folder).rglob("*.json")).read_text()))
