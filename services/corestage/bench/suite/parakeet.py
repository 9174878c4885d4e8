"""Parakeet beside transformers, ONNX Runtime, sherpa-onnx and our own whisper-small."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoProcessor, ParakeetForTDT

from corestage.bench.suite.measuring import THREADS, speech_data
from corestage.bench.suite.parakeet_onnx import OnnxParakeet, export
from corestage.bench.suite.peers import peer_process, peer_versions
from corestage.bench.suite.places import PEER_MODELS
from corestage.bench.suite.report import OURS, reporting
from corestage.bench.suite.transcribers import (
    Transcriber,
    chapter,
    commands,
    compare,
    of_process,
    of_segments,
    short_clips,
    without,
)
from corestage_runtime.machine.instructions import chosen_precision
from corestage_stages import Samples
from tests.support.parakeet import PARAKEET
from tests.support.peers.worker import converted
from tests.support.servers import serve
from tests.support.speech import RATE, read, recordings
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


def in_transformers(model: Any, processor: Any, samples: Samples) -> str:
    inputs = processor(samples, sampling_rate=RATE).to(model.dtype)
    with torch.inference_mode():
        tokens = model.generate(**inputs, max_new_tokens=4000).sequences
    return str(processor.batch_decode(tokens, skip_special_tokens=True)[0])


def in_pieces(hear: Callable[[Samples], str]) -> Transcriber:
    """The peers' attention costs the square of a length, so they are told where the pauses are."""
    return lambda clip: map(hear, np.split(read(clip), clip.get("cuts", [])))


def exported() -> tuple[Any, Any, Path]:
    """The model in transformers, its processor, and the folder of its ONNX graphs."""
    model, processor = (kind.from_pretrained(PARAKEET) for kind in (ParakeetForTDT, AutoProcessor))
    return model, processor, converted(PEER_MODELS / "parakeet", partial(export, model, processor))


def main() -> None:
    torch.set_num_threads(THREADS)
    model, processor, folder = exported()
    model.to(getattr(torch, precision := chosen_precision("auto")))
    with (
        reporting("transformers", "torch", "onnxruntime", **peer_versions("sherpa-onnx")) as report,
        chapter() as recording,
        peer_process("sherpa_parakeet", folder=folder) as sherpa,
        serve(CONFIG) as server,
    ):
        peers = {
            f"transformers, {precision}": in_pieces(partial(in_transformers, model, processor)),
            "ONNX Runtime, int8": in_pieces(OnnxParakeet(model.config, processor, folder)),
            "sherpa-onnx, int8": of_process(sherpa),
        }

        def served(name: str, pipeline: str) -> dict[str, Transcriber]:
            return {name: of_segments(server.client.transcribe, language="en", pipeline=pipeline)}

        ours, short, warm = served(OURS, "transcribe"), short_clips(), commands()[0]
        compare(report, "A spoken command, Parakeet", peers | ours, commands()[::3][:CLIPS], warm)
        slow = compare(report, "A clip under 10 s, Parakeet", peers | ours, short[::6][:CLIPS])
        contenders = without(peers, slow) | ours | served(f"{OURS}, whisper-small", "whisper")
        work = "A 4.5-minute recording, Parakeet"
        compare(report, work, contenders, [recording] * ROUNDS, warm, headline=True)
        unrounded = served(f"{OURS}, float32", "exact")
        compare(report, f"{len(short)} clips under 10 s, Parakeet", ours | unrounded, short, warm)
        others = recordings(speech_data() / "multilingual.jsonl")
        others = [clip for clip in others if clip["language"] in ("de", "es")]
        compare(
            report, f"{len(others)} German and Spanish clips, Parakeet", ours | unrounded, others
        )


if __name__ == "__main__":
    main()
