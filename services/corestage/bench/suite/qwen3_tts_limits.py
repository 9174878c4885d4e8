"""Each Qwen3-TTS stage alone, beside what the machine allows."""

import time
from collections.abc import Callable

import numpy as np

from corestage.bench.suite.limits import Limits
from corestage.bench.suite.measuring import THREADS
from corestage.bench.suite.places import QWEN
from corestage.bench.suite.report import LIMIT, OURS, Report, reporting
from corestage.bench.turns import in_turn, ratio
from corestage_qwen3_tts.model import Model
from corestage_qwen3_tts.talker import TalkerStage
from corestage_qwen3_tts.vocoder import VocoderStage
from corestage_qwen3_tts.waveform import MOST_FRAMES, Waveform
from corestage_stages import Context, Request, Sentence, StageSpec, State

SENTENCE = "The quick brown fox jumps over the lazy dog today."
PRECISIONS = ("int8", "int4")
ROUNDS = 7


def frame_bytes(model: Model) -> int:
    """Of the weights that the decoders read."""
    read = [*model.talker.matrices, model.head.matrix, *model.predictor.matrices]
    return sum(matrix.data.nbytes for matrix in read)


def frame_multiply_adds(waveform: Waveform) -> int:
    """The vocoder's, were its convolutions plain."""
    convolving = sum(c.filters.multiply_adds * rows for c, rows in waveform.convolutions)
    return convolving + sum(matrix.data.size for matrix in waveform.transformer.matrices)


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
        sessions.append(talker.open(Request(seed=seed, options={"volume": "raw"}), context))
    talker.step(sessions)  # reads the prompt
    taken = milliseconds(lambda: talker.step(sessions), 8)
    assert all(step.state is State.RUNNING and not step.error for step in talker.step(sessions))
    for session in sessions:
        session.close()
    return taken


def report_decoders(report: Report, limits: Limits, folder: str, precision: str) -> None:
    talker = TalkerStage(StageSpec(model=folder, precision=precision, threads=THREADS))
    read = frame_bytes(talker.model)
    limit, batched = f"{LIMIT}: reading {read / 1e9:.2f} GB", f"{OURS}, four streams"
    contenders = {
        limit: lambda _: 1000 * read / limits.bytes_per_second(),
        OURS: lambda _: frame_time(talker, 1),
        batched: lambda _: frame_time(talker, 4),
    }
    costs = in_turn(contenders, range(ROUNDS))
    notes = {
        OURS: f"{ratio(costs[OURS], costs[limit]):.2f}× the limit",
        batched: f"{4 * ratio(costs[OURS], costs[batched]):.1f}× the frames of one",
    }
    report.compare(f"The decoders in {precision}, for a frame", "ms", costs, 1, notes)


def report_vocoder(report: Report, limits: Limits, folder: str) -> None:
    waveform = VocoderStage(StageSpec(model=folder, threads=THREADS)).waveform
    stream, multiply_adds = waveform.start(), frame_multiply_adds(waveform)

    def in_chunks_of(frames: int) -> float:
        codes = np.random.default_rng(0).integers(0, 2048, (frames, 16))
        return milliseconds(lambda: waveform.decode(stream, codes), 3) / frames

    limit = f"{LIMIT}: {multiply_adds / 1e9:.2f} G plain multiply-adds"
    contenders = {
        limit: lambda _: 1000 * multiply_adds / limits.multiply_adds_per_second(),
        f"{OURS}, in chunks of {MOST_FRAMES}": lambda _: in_chunks_of(MOST_FRAMES),
        f"{OURS}, in chunks of 3": lambda _: in_chunks_of(3),
    }
    costs = in_turn(contenders, range(ROUNDS))
    ours = [who for who in costs if who != limit]
    notes = {who: f"{ratio(costs[who], costs[limit]):.2f}× the limit" for who in ours}
    report.compare("The vocoder, for a frame", "ms", costs, 1, notes)


def main() -> None:
    limits, folder = Limits(), str(QWEN)
    with reporting() as report:
        for precision in PRECISIONS:
            report_decoders(report, limits, folder, precision)
        report_vocoder(report, limits, folder)


if __name__ == "__main__":
    main()
