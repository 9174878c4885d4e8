"""Short clips through the running stack, beside faster-whisper."""

import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from ctranslate2.converters import TransformersConverter
from faster_whisper import WhisperModel

from benchmarks.measuring import THREADS, in_turn, print_machine, ratio, spread
from corestage.bench.words import word_errors
from tests.support.servers import serve
from tests.support.speech import VARIABLE, recordings, speech_folder

MODEL = "openai/whisper-base"
CONFIG = f"""
stages.int8 = {{ model = "{MODEL}" }}
stages.exact = {{ model = "{MODEL}", precision = "float32", options.kept_padding = false }}
pipelines.transcribe.stages = ["int8"]
pipelines.exact.stages = ["exact"]
"""


def timed(transcribe: Callable[[Path], Iterable[Any]]) -> Callable[[Path], tuple[float, str]]:
    def run(path: Path) -> tuple[float, str]:
        began = time.perf_counter()
        text = " ".join(segment.text for segment in transcribe(path))
        return 1000 * (time.perf_counter() - began), text

    return run


def load_peer() -> WhisperModel:
    with tempfile.TemporaryDirectory() as folder:
        converter = TransformersConverter(MODEL, copy_files=["tokenizer.json"])
        converter.convert(folder, quantization="int8", force=True)
        return WhisperModel(folder, device="cpu", compute_type="int8", cpu_threads=THREADS)


def main() -> None:
    if not (folder := speech_folder()):
        sys.exit(f"set {VARIABLE} to a folder of recordings; see docs/development.md")
    clips = [clip for clip in recordings(folder / "manifest.jsonl") if clip["seconds"] < 10]
    peer = load_peer()
    # Its fastest settings: greedy, with no fallback, timestamps, detection or second window.
    fastest = {"language": "en", "beam_size": 1, "temperature": 0, "without_timestamps": True}
    with serve(CONFIG) as server:
        ours = server.client.transcribe
        contenders = {
            "faster-whisper int8": timed(lambda path: peer.transcribe(str(path), **fastest)[0]),
            "Corestage": timed(lambda path: ours(path, language="en")),
            "Corestage float32, full window": timed(
                lambda path: ours(path, language="en", pipeline="exact")
            ),
        }
        results = in_turn(contenders, [clip["audio"] for clip in clips])

    print_machine("faster-whisper", "ctranslate2")
    print(f"{len(clips)} clips under 10 s, {MODEL}")
    baseline = [milliseconds for milliseconds, _ in results["faster-whisper int8"]]
    for name, rows in results.items():
        times, texts = zip(*rows, strict=True)
        errors = word_errors([clip["text"] for clip in clips], texts)
        print(
            f"{name}: {spread(times)} ms, {ratio(baseline, times):.2f}x, {errors:.2f}% word errors"
        )


if __name__ == "__main__":
    main()
