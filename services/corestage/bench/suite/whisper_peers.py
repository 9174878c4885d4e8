"""Whisper in faster-whisper, whisper.cpp, OpenVINO GenAI and sherpa-onnx, each at its fastest."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from ctranslate2.converters import TransformersConverter
from faster_whisper import BatchedInferencePipeline, WhisperModel

from corestage.bench.suite.measuring import THREADS, speech_data
from corestage.bench.suite.peers import peer_process
from corestage.bench.suite.places import PEER_MODELS
from corestage.bench.suite.transcribers import SHORT_WINDOW, Transcriber, of_process, of_segments
from tests.support.peers.worker import converted
from tests.support.speech import recordings

PACKAGES = ("pywhispercpp", "openvino-genai", "sherpa-onnx")
FASTER_WHISPER = "faster-whisper"
# The same on both sides: greedy, with fallback, and with no prompt from the window before.
_GREEDY = {"language": "en", "beam_size": 1, "condition_on_previous_text": False}


def for_ctranslate2(model: str) -> str:
    converter = TransformersConverter(
        model, copy_files=["tokenizer.json", "preprocessor_config.json"]
    )
    convert = partial(converter.convert, quantization="int8", force=True)
    folder = PEER_MODELS / "ctranslate2" / Path(model).name
    return str(converted(folder, lambda path: convert(str(path))))


def _settings() -> dict[str, tuple[str, dict[str, Any]]]:
    """Each peer's module, and what it is loaded with."""
    clips = recordings(speech_data() / "manifest.jsonl")
    untimed = [clip["audio"] for clip in clips if clip["seconds"] >= 10][::7]
    return {
        "whisper.cpp, Q4_0": ("whisper_cpp", {}),
        f"whisper.cpp, Q4_0, {SHORT_WINDOW}": ("whisper_cpp", {"padding": 10}),
        "OpenVINO GenAI, int8 weights": ("openvino_whisper", {}),
        "OpenVINO GenAI, int8 encoder": ("openvino_whisper", {"calibration": untimed}),
        "sherpa-onnx, int8": ("sherpa_whisper", {}),
        f"sherpa-onnx, int8, {SHORT_WINDOW}": ("sherpa_whisper", {"padding": 10}),
    }


class WhisperPeers:
    def __init__(self, model: str, others: dict[str, Transcriber]) -> None:
        whisper = WhisperModel(
            for_ctranslate2(model), "cpu", compute_type="int8", cpu_threads=THREADS
        )

        def segments(path: Path, pipeline: Any = whisper, **settings: Any) -> Any:
            return pipeline.transcribe(str(path), **_GREEDY, **settings)[0]

        self.with_word_times = partial(segments, word_timestamps=True)
        self.for_clips = {FASTER_WHISPER: of_segments(segments, without_timestamps=True)} | others
        self.for_chapter = {
            FASTER_WHISPER: of_segments(segments, pipeline=BatchedInferencePipeline(whisper)),
            **{who: own for who, own in others.items() if not who.endswith(SHORT_WINDOW)},
        }


@contextmanager
def whisper_peers(model: str) -> Iterator[WhisperPeers]:
    with ExitStack() as processes:
        others = {}
        for who, (module, settings) in _settings().items():
            folder = PEER_MODELS / module / Path(model).name
            process = peer_process(module, model=model, folder=folder, **settings)
            others[who] = of_process(processes.enter_context(process))
        yield WhisperPeers(model, others)
