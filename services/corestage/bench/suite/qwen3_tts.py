"""Qwen3-TTS 0.6B through the running stack, beside the makers' package in float32.

python -m corestage.bench.suite.qwen3_tts MAKERS_PYTHON CHECKPOINT
"""

import json
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import psutil

from corestage import TruncatedWarning
from corestage.bench.speech import time_stream
from corestage.bench.suite.report import OURS, reporting
from corestage.bench.turns import in_turn, spread
from corestage_stages import Audio, Frames
from tests.support.servers import serve

SENTENCE = "The quick brown fox jumps over the lazy dog today."
FRAMES = 40  # 3.2 s, about what the sentence takes
VOICE = {"voice": "ryan", "language": "english"}


def config(model: str, precision: str = "int8") -> str:
    return f"""
    stages.talker = {{ model = "{model}", kind = "ar", precision = "{precision}" }}
    stages.vocoder = {{ model = "{model}", kind = "vocoder" }}
    pipelines.speak.stages = ["talker", "vocoder"]
    """


@contextmanager
def makers(python: str, model: str) -> Iterator[Callable[..., dict[str, Any]]]:
    command = [python, "-m", "tests.support.qwen3_tts.makers", model]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as peer:

        def ask(frames: int, greedy: bool = False) -> dict[str, Any]:
            case = {"variant": "CustomVoice", "text": SENTENCE, "frames": frames, **VOICE}
            print(json.dumps({"case": case, "greedy": greedy}), file=peer.stdin, flush=True)
            assert peer.stdout
            return dict(json.loads(peer.stdout.readline()))

        ask(1)
        yield ask


def check_exactness(model: str, expected: dict[str, Any]) -> str:
    options = {"temperature": 0, "volume": "raw", "max_frames": len(expected["codes"])}
    with serve(config(model, "float32")) as server:
        outputs = server.client.run(
            SENTENCE, pipeline="speak", intermediate=True, options=options, **VOICE
        )
        items = [output.item for output in outputs]
    codes = np.concatenate([item.data for item in items if isinstance(item, Frames)])
    audio = np.concatenate([item.samples for item in items if isinstance(item, Audio)])
    same, error = (codes == expected["codes"]).sum(), np.abs(audio - expected["audio"]).max()
    return f"{same} of {codes.size} codes are equal, and audio differs by {error:.1e} at most"


def main(python: str, model: str) -> None:
    warnings.simplefilter("ignore", TruncatedWarning)
    starts = []
    for _ in range(4):  # the first fills the caches
        began = time.perf_counter()
        with serve(config(model)):
            starts.append(time.perf_counter() - began)

    with makers(python, model) as ask:
        exactness = check_exactness(model, ask(16, greedy=True))
        with serve(config(model)) as server:
            options = {"max_frames": FRAMES}
            contenders = {
                "ours": lambda _: time_stream(
                    server.client.speak(SENTENCE, options=options, **VOICE)
                ),
                "whole": lambda _: ask(FRAMES)["seconds"] / (FRAMES * 0.08),
                "one frame": lambda _: ask(1)["seconds"] * 1000,
            }
            results = in_turn(contenders, range(3))
            parent = psutil.Process(server.process.pid)
            memory = sum(process.memory_full_info().pss for process in [parent, *parent.children()])

    def ours(figure: str) -> list[float]:
        return [record[figure] for record in results["ours"]]

    with reporting(**{"qwen-tts": "0.1.1"}) as report:
        costs = {"qwen-tts": results["whole"], OURS: ours("rtf_total")}
        report.compare("Real-time factor of a random Qwen3-TTS 0.6B", "", costs, 2, headline=OURS)
        costs = {"qwen-tts": results["one frame"], OURS: ours("ttfa_ms")}
        report.compare("First audio", "ms", costs, notes={"qwen-tts": "A request of one frame"})
        report.figure("Stall", f"{spread(ours('stall_at_ttfa_ms'))} ms")
        report.figure("Memory (PSS)", f"{memory / 1e9:.2f} GB")
        report.figure("Warm start", f"{spread(starts[1:], 1)} s")
        report.figure("Float32 and greedy, against the makers", exactness)


if __name__ == "__main__":
    main(*sys.argv[1:])
