"""What every benchmark needs to know of this machine."""

import os
import re
import sys
from importlib.metadata import version
from pathlib import Path

from tests.support.speech import VARIABLE, speech_folder

THREADS = len(os.sched_getaffinity(0))


def speech_data() -> Path:
    return speech_folder() or sys.exit(
        f"set {VARIABLE} to a folder of recordings; see docs/development.md"
    )


def print_machine(*packages: str) -> None:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    versions = ", ".join(f"{name} {version(name)}" for name in ("onnxruntime", *packages))
    print(f"\n{model[1] if model else 'unknown CPU'}, {THREADS} CPUs; {versions}")
