"""Each Qwen3-TTS stage alone, beside what the machine allows.

python -m corestage.bench.suite.qwen3_tts_limits CHECKPOINT
"""

import sys
import time
from collections.abc import Callable

import numpy as np

from corestage.bench.suite.limits import Limits
from corestage.bench.suite.measuring import THREADS
from corestage.bench.suite.qwen3_tts import SENTENCE
from corestage.bench.suite.report import LIMIT, OURS, reporting
from corestage.bench.turns import in_turn, ratio
from corestage_qwen3_tts.talker import TalkerStage
from corestage_qwen3_tts.vocoder import VocoderStage
from corestage_qwen3_tts.waveform import MOST_FRAMES
from corestage_stages import Context, Request, Sentence, StageSpec, State


def milliseconds(work: Callable[[], object], times: int) -> float:
    began = time.perf_counter()
    for _ in range(times):
        work()
    return 1000 * (time.perf_counter() - began) / times


def frame_time(talker: TalkerStage, streams: int) -> float:
    sessions = []
    for seed in range(streams):
        context = Context()
        context.inputs.put(Sentence(SENTENCE))
        sessions.append(talker.open(Request(seed=seed), context))
    talker.step(sessions)  # reads the prompt
    taken = milliseconds(lambda: talker.step(sessions), 8)
    assert all(step.state is State.RUNNING and not step.error for step in talker.step(sessions))
    for session in sessions:
        session.close()
    return taken


def main(folder: str) -> None:
    spec, limits = StageSpec(model=folder, precision="int8", threads=THREADS), Limits()
    talker, waveform = TalkerStage(spec), VocoderStage(spec).waveform
    model, stream = talker.model, waveform.start()
    read = [*model.talker.matrices, model.head.matrix, *model.predictor.matrices]
    frame_bytes = sum(matrix.data.nbytes for matrix in read)
    multiply_adds = sum(c.filters.multiply_adds * rows for c, rows in waveform.convolutions)
    multiply_adds += sum(matrix.data.size for matrix in waveform.transformer.matrices)
    codes = np.random.default_rng(0).integers(0, 2048, (MOST_FRAMES, 16))
    results = in_turn(
        {
            "reading a frame's weights": lambda _: 1000 * frame_bytes / limits.bytes_per_second(),
            "one stream": lambda _: frame_time(talker, 1),
            "four streams": lambda _: frame_time(talker, 4),
            "a frame's multiply-adds": lambda _: (
                1000 * multiply_adds / limits.multiply_adds_per_second()
            ),
            "vocoder": lambda _: (
                milliseconds(lambda: waveform.decode(stream, codes), 3) / MOST_FRAMES
            ),
        },
        range(11),
    )
    reading, one, four, peak, vocoder = results.values()
    with reporting() as report:
        costs = {f"{LIMIT}: reading {frame_bytes / 1e9:.2f} GB": reading, OURS: one}
        costs[batched := f"{OURS}, four streams"] = four
        notes = {
            OURS: f"{ratio(one, reading):.2f}× the limit",
            batched: f"{4 * ratio(one, four):.1f}× the frames of one",
        }
        report.compare("The decoders, for a frame", "ms", costs, 1, notes)
        costs = {f"{LIMIT}: {multiply_adds / 1e9:.2f} G plain multiply-adds": peak, OURS: vocoder}
        notes = {OURS: f"{ratio(vocoder, peak):.2f}× the limit"}
        report.compare("The vocoder, for a frame", "ms", costs, 1, notes)


if __name__ == "__main__":
    main(*sys.argv[1:])
