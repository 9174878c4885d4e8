"""Parakeet beside transformers, ONNX Runtime and our own whisper-small: `EXPORT_FOLDER`."""

import copy
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import torch
from transformers import AutoProcessor, ParakeetForTDT

from corestage.bench.suite.measuring import THREADS, speech_data
from corestage.bench.suite.parakeet_onnx import OnnxParakeet
from corestage.bench.suite.report import OURS, reporting
from corestage.bench.suite.transcribe import Transcriber, compare
from corestage_stages import Samples, Segment
from tests.support.parakeet import PARAKEET
from tests.support.servers import serve
from tests.support.speech import RATE, joined, read, recordings
from tests.support.whisper import SMALL

CONFIG = f"""
stages.parakeet.model = "{PARAKEET}"
stages.exact = {{ model = "{PARAKEET}", precision = "float32" }}
stages.whisper.model = "{SMALL}"
pipelines.transcribe.stages = ["parakeet"]
pipelines.exact.stages = ["exact"]
pipelines.whisper.stages = ["whisper"]
"""
CLIPS, ROUNDS = 8, 2  # of each kind of clip, and of the chapter
LONGEST = 30 * RATE  # samples that the peer is given at once


def in_transformers(model: Any, processor: Any, samples: Samples) -> str:
    inputs = processor(samples, sampling_rate=RATE).to(model.dtype)
    with torch.inference_mode():
        tokens = model.generate(**inputs, max_new_tokens=4000).sequences
    return str(processor.batch_decode(tokens, skip_special_tokens=True)[0])


def peer(hear: Callable[[Samples], str], cuts: dict[Path, list[int]]) -> Transcriber:
    def transcribe(path: Path) -> Iterator[Segment]:
        for piece in np.split(read({"audio": path}), cuts.get(path, [])):
            yield Segment(hear(piece), 0, 0)

    return transcribe


def cuts_between(utterances: list[dict[str, Any]]) -> list[int]:
    """The peer's attention costs the square of a length, so it is told where the pauses are."""
    cuts, end = [0], 0
    for length in (len(read(utterance)) for utterance in utterances):
        if end + length - cuts[-1] > LONGEST:
            cuts.append(end)
        end += length
    return cuts[1:]


def main() -> None:
    folder = speech_data()
    commands = recordings(folder / "commands.jsonl")[::3][:CLIPS]
    short = [clip for clip in recordings(folder / "manifest.jsonl") if clip["seconds"] < 10]
    samples, text = joined(utterances := recordings(folder / "chapter.jsonl"))
    torch.set_num_threads(THREADS)
    exact, processor = (kind.from_pretrained(PARAKEET) for kind in (ParakeetForTDT, AutoProcessor))
    models = {"float32": exact, "bfloat16": copy.deepcopy(exact).bfloat16()}
    exported = OnnxParakeet(exact, processor, Path(sys.argv[1]))
    with (
        reporting("transformers", "torch", "onnxruntime") as report,
        tempfile.NamedTemporaryFile(suffix=".flac") as file,
        serve(CONFIG) as server,
    ):
        soundfile.write(chapter := Path(file.name), samples, RATE)
        cuts, warm = {chapter: cuts_between(utterances)}, commands[0]["audio"]
        peers = {
            f"transformers, {name}": peer(partial(in_transformers, model, processor), cuts)
            for name, model in models.items()
        }
        peers["ONNX Runtime, int8"] = peer(exported, cuts)

        def served(name: str, pipeline: str) -> dict[str, Transcriber]:
            return {name: partial(server.client.transcribe, language="en", pipeline=pipeline)}

        ours = served(OURS, "transcribe")
        compare(report, "A spoken command, Parakeet", peers | ours, commands, warm)
        compare(report, "A clip under 10 s, Parakeet", peers | ours, short[::6][:CLIPS], warm)
        slowest = min(report.rows[-4:], key=lambda row: row.speed or 0)
        del peers[slowest.who]
        whisper = served(f"{OURS}, whisper-small", "whisper")
        contenders, cases = peers | ours | whisper, [{"audio": chapter, "text": text}]
        compare(report, "A 4.5-minute recording, Parakeet", contenders, cases * ROUNDS, warm, True)
        unrounded = served(f"{OURS}, float32", "exact")
        compare(report, f"{len(short)} clips under 10 s, Parakeet", ours | unrounded, short, warm)
        others = recordings(folder / "multilingual.jsonl")
        others = [clip for clip in others if clip["language"] in ("de", "es")]
        work = f"{len(others)} German and Spanish clips, Parakeet"
        compare(report, work, ours | unrounded, others, warm)


if __name__ == "__main__":
    main()
