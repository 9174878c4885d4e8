"""Whisper through the running stack, beside faster-whisper: `[MODEL...]`."""

import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from difflib import SequenceMatcher
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from ctranslate2.converters import TransformersConverter
from faster_whisper import BatchedInferencePipeline, WhisperModel

from corestage.bench.suite.measuring import THREADS, speech_data
from corestage.bench.suite.report import OURS, Report, reporting
from corestage.bench.turns import in_turn
from corestage.bench.words import word_errors, words
from tests.support.servers import serve
from tests.support.speech import RATE, joined, recordings
from tests.support.whisper import BASE, SMALL, config_of

MODELS = (BASE, SMALL)
# The same on both sides: greedy, with fallback, and with no prompt from the window before.
PEER = {"language": "en", "beam_size": 1, "condition_on_previous_text": False}
ROUNDS = 3  # of the chapter

Transcriber = Callable[[Path], Iterable[Any]]


def load_peer(model: str) -> WhisperModel:
    with tempfile.TemporaryDirectory() as folder:
        files = ["tokenizer.json", "preprocessor_config.json"]
        converter = TransformersConverter(model, copy_files=files)
        converter.convert(folder, quantization="int8", force=True)
        return WhisperModel(folder, device="cpu", compute_type="int8", cpu_threads=THREADS)


def peer_with(peer: Any, **settings: Any) -> Transcriber:
    return lambda path: peer.transcribe(str(path), **PEER, **settings)[0]


def compare(
    report: Report,
    work: str,
    contenders: Mapping[str, Transcriber],
    clips: Sequence[dict[str, Any]],
    warm: Path,
    headline: bool = False,
) -> None:
    def timed(transcribe: Transcriber, path: Path) -> tuple[float, str]:
        began = time.perf_counter()
        text = " ".join(segment.text for segment in transcribe(path))
        return 1000 * (time.perf_counter() - began), text

    runs = {name: partial(timed, transcribe) for name, transcribe in contenders.items()}
    results = in_turn(runs, [clip["audio"] for clip in clips], warm_up=warm)
    costs, notes = {}, {}
    for who, rows in results.items():
        costs[who], texts = zip(*rows, strict=True)
        errors = word_errors([clip["text"] for clip in clips], texts)
        notes[who] = f"{errors:.2f}% word errors; mean {np.mean(costs[who]):.0f}"
    report.compare(work, "ms", costs, 0, notes, OURS * headline)


def compare_word_starts(ours: Iterable[Any], theirs: Iterable[Any]) -> str:
    own, other = ([word for s in side for word in s.words] for side in (ours, theirs))
    spellings = [words(word.text) for word in own], [words(word.word) for word in other]
    blocks = SequenceMatcher(None, *spellings, autojunk=False).get_matching_blocks()
    gaps = [abs(own[i + k].start - other[j + k].start) for i, j, n in blocks for k in range(n)]
    close = 100 * np.mean(np.array(gaps) <= 0.2)
    return f"{close:.1f}% of {len(gaps)}"


def measure(report: Report, model: str, folder: Path, chapter: dict[str, Any]) -> None:
    commands = recordings(folder / "commands.jsonl")
    short = [clip for clip in recordings(folder / "manifest.jsonl") if clip["seconds"] < 10]
    peer, warm = load_peer(model), commands[0]["audio"]
    with serve(config_of(model)) as server:
        with_words = partial(server.client.transcribe, language="en")
        plain = partial(with_words, options={"word_timestamps": False})
        untimed = partial(with_words, options={"word_timestamps": False, "timestamps": False})
        for_clips: dict[str, Callable[[Path], Iterable[Any]]] = {
            "faster-whisper": peer_with(peer, without_timestamps=True),
            "Corestage": untimed,
            "Corestage, with times": with_words,
        }
        for_chapter: dict[str, Callable[[Path], Iterable[Any]]] = {
            "faster-whisper, batched": peer_with(BatchedInferencePipeline(peer)),
            "faster-whisper, sequential": peer_with(peer),
            "Corestage": plain,
            "Corestage, with word times": with_words,
        }
        name, base = model.rpartition("/")[2], model == BASE
        compare(report, f"A spoken command, {name}", for_clips, commands, warm, headline=base)
        if base:
            compare(report, f"A clip under 10 s, {name}", for_clips, short, warm)
        work, path = f"A 4.5-minute recording, {name}", chapter["audio"]
        compare(report, work, for_chapter, [chapter] * ROUNDS, warm, headline=not base)
        close = compare_word_starts(with_words(path), peer_with(peer, word_timestamps=True)(path))
        report.figure("Its word starts within 0.2 s of the peer's", close)


def main() -> None:
    folder = speech_data()
    samples, text = joined(recordings(folder / "chapter.jsonl"))
    with (
        reporting("faster-whisper", "ctranslate2") as report,
        tempfile.NamedTemporaryFile(suffix=".flac") as file,
    ):
        soundfile.write(file.name, samples, RATE)
        for model in sys.argv[1:] or MODELS:
            measure(report, model, folder, {"audio": Path(file.name), "text": text})


if __name__ == "__main__":
    main()
