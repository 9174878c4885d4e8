"""Where the benchmarks' inputs and their peers are."""

import sys
from pathlib import Path

ROOT = Path(__file__).parents[4]
BUILD = ROOT / "build"
"""What is made here is made once."""
PROSE = BUILD / "time-machine.txt"
QWEN = BUILD / "qwen3-tts-random"
PEER_MODELS = BUILD / "peers"


def program(environment: str, name: str = "python") -> Path:
    """The Makefile puts each peer's environment inside ours."""
    return Path(sys.prefix, environment, "bin", name)
