"""What the two stages agree on: a frame is 25 ms of all that the decoder reads."""

from pathlib import Path

import xxhash

SAMPLE_RATE, FRAME_RATE = 24_000, 40
LONGEST_UTTERANCE = 60 * FRAME_RATE  # the decoder holds one whole, in about 12 MB a second

TEXT = slice(0, 512)
PITCH = slice(512, 514)  # in hertz, for each half of the frame
ENERGY = slice(514, 516)
STYLE = slice(516, 644)  # the same throughout an utterance
WIDTH = STYLE.stop

_SAMPLED_BYTES = 1 << 20


def identity(graph: Path) -> str:
    """From the middle of the file, which is weights. Reading all of it would slow each start."""
    with graph.open("rb") as file:
        file.seek(graph.stat().st_size // 2)
        return f"kokoro@{xxhash.xxh3_64_hexdigest(file.read(_SAMPLED_BYTES))}"
