"""`corestage bench talk` beside its peer, and `bench mixed` on a random diffusion model."""

import subprocess
import tempfile
from pathlib import Path

from benchmarks.measuring import print_machine
from tests.support.diffusion import make_checkpoint
from tests.support.servers import CORESTAGE


def main() -> None:
    print_machine("faster-whisper", "transformers", "piper-tts")
    subprocess.run([*CORESTAGE, "bench", "talk", "--peer"], check=True)
    with tempfile.TemporaryDirectory() as folder:
        make_checkpoint("klein", model := Path(folder, "klein"), heads=24)
        subprocess.run([*CORESTAGE, "bench", "mixed", f"--model={model}"], check=True)


if __name__ == "__main__":
    main()
