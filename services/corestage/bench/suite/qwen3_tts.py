"""Qwen3-TTS 0.6B through the running stack, beside the makers' package in float32."""

import json
import subprocess
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import psutil

from corestage import TruncatedWarning
from corestage.bench.speech import time_stream
from corestage.bench.suite.limits import Limits
from corestage.bench.suite.places import QWEN, program
from corestage.bench.suite.qwen3_tts_limits import (
    PRECISIONS,
    SENTENCE,
    frame_bytes,
    frame_multiply_adds,
)
from corestage.bench.suite.report import LIMIT, OURS, reporting
from corestage.bench.turns import in_turn, ratio, spread
from corestage_qwen3_tts.model import Model
from corestage_qwen3_tts.vocoder import VocoderStage
from corestage_stages import Audio, Frames, StageSpec
from tests.support.servers import Server, serve

FRAMES, FRAME_MS = 40, 80  # 3.2 s, about what the sentence takes
VOICE = {"voice": "ryan", "language": "english"}


def config(model: str, precision: str = "int8") -> str:
    return f"""
    stages.talker = {{ model = "{model}", kind = "ar", precision = "{precision}" }}
    stages.vocoder = {{ model = "{model}", kind = "vocoder" }}
    pipelines.speak.stages = ["talker", "vocoder"]
    """


@contextmanager
def makers(model: str) -> Iterator[Callable[..., dict[str, Any]]]:
    command = [str(program("qwen")), "-m", "tests.support.qwen3_tts.makers", model]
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


def frame_limits(model: str) -> Callable[[int], dict[str, float]]:
    """Measures, for each precision, the milliseconds of the two stages' limits together."""
    limits = Limits()
    read = {p: frame_bytes(Model(StageSpec(model=model, precision=p))) for p in PRECISIONS}
    multiply_adds = frame_multiply_adds(VocoderStage(StageSpec(model=model)).waveform)

    def measure(_: int) -> dict[str, float]:
        rate, vocoding = (
            limits.bytes_per_second(),
            multiply_adds / limits.multiply_adds_per_second(),
        )
        return {precision: 1000 * (size / rate + vocoding) for precision, size in read.items()}

    return measure


def speak(server: Server, frames: int) -> dict[str, Any]:
    return time_stream(server.client.speak(SENTENCE, options={"max_frames": frames}, **VOICE))


def memory(server: Server) -> int:
    parent = psutil.Process(server.process.pid)
    return sum(process.memory_full_info().pss for process in [parent, *parent.children()])


def main() -> None:
    model = str(QWEN)
    warnings.simplefilter("ignore", TruncatedWarning)
    starts = []
    for _ in range(4):  # the first fills the caches
        began = time.perf_counter()
        with serve(config(model)):
            starts.append(time.perf_counter() - began)
    sizes = {}
    for precision in PRECISIONS:  # alone, as two servers share the vocoder's pages
        with serve(config(model, precision)) as server:
            speak(server, FRAMES)
            sizes[precision] = memory(server)

    with makers(model) as ask:
        exactness = check_exactness(model, ask(16, greedy=True))
        with serve(config(model)) as int8, serve(config(model, "int4")) as int4:
            contenders: dict[str, Callable[[int], Any]] = {
                "int8": partial(speak, int8),
                "limits": frame_limits(model),
                "int4": partial(speak, int4),
                "whole": lambda frames: 1000 * ask(frames)["seconds"] / (frames * FRAME_MS),
                "one frame": lambda _: ask(1)["seconds"] * 1000,
            }
            results = in_turn(contenders, [FRAMES], rounds=3, warm_up=2)

    names = {"int8": OURS, "int4": f"{OURS}, int4"}

    def ours(figure: str) -> dict[str, list[float]]:
        return {who: [record[figure] for record in results[p]] for p, who in names.items()}

    with reporting(**{"qwen-tts": "0.1.1"}) as report:
        costs = {"qwen-tts": results["whole"], **ours("rtf_total")}
        notes = {names["int4"]: f"{ratio(costs[OURS], costs[names['int4']]):.2f}× int8's speed"}
        report.compare("Real-time factor of a random Qwen3-TTS 0.6B", "", costs, 2, notes, OURS)
        for precision, who in names.items():
            limit = [own[precision] for own in results["limits"]]
            frame = [FRAME_MS * factor for factor in costs[who]]
            both = {f"{LIMIT}: both stages": limit, OURS: frame}
            notes = {OURS: f"{ratio(frame, limit):.2f}× the limit"}
            report.compare(f"A frame in {precision}", "ms", both, 1, notes)
        costs = {"qwen-tts": results["one frame"], **ours("ttfa_ms")}
        report.compare("First audio", "ms", costs, notes={"qwen-tts": "A request of one frame"})
        report.compare("Stall", "ms", ours("stall_at_ttfa_ms"))
        report.compare("Memory (PSS)", "GB", {names[p]: [n / 1e9] for p, n in sizes.items()}, 2)
        report.figure("Warm start", f"{spread(starts[1:], 1)} s")
        report.figure("Float32 and greedy, against the makers", exactness)


if __name__ == "__main__":
    main()
