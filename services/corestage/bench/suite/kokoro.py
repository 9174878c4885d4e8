"""Long sentences through the running stack, beside kokoro-onnx on the same voice."""

import tempfile
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from kokoro_onnx import Kokoro

from corestage.bench.speech import time_stream
from corestage.bench.suite.report import OURS, reporting
from corestage.bench.suite.speak import SENTENCES, report_arrivals
from corestage.bench.turns import in_turn
from corestage_kokoro_tts import files
from corestage_kokoro_tts.voices import STYLE_WIDTH
from corestage_stages import Audio
from tests.support import kokoro
from tests.support.servers import serve

VOICE = "af_heart"
GRAPHS = {"float32": files.GRAPH, "int8": "onnx/model_quantized.onnx"}


class Peer:
    """Its `create_stream` cuts text only after 510 phonemes, so it would be no sooner."""

    def __init__(self, graph: str) -> None:
        styles = np.fromfile(files.voices(kokoro.MODEL, kokoro.SETTINGS)[VOICE], np.float32)
        with tempfile.NamedTemporaryFile(suffix=".npz") as voices:
            np.savez(voices.name, voice=styles.reshape(-1, 1, STYLE_WIDTH))
            self._model = Kokoro(hf_hub_download(kokoro.MODEL, graph), voices.name)

    def __call__(self, text: str) -> dict[str, Any]:
        return time_stream(self._speak(text))

    def _speak(self, text: str) -> Iterator[Audio]:
        yield Audio(*self._model.create(text, "voice"))


def main() -> None:
    with serve(kokoro.config()) as server:
        contenders: dict[str, Callable[[str], dict[str, Any]]] = {
            **{f"kokoro-onnx, {precision}": Peer(graph) for precision, graph in GRAPHS.items()},
            OURS: lambda text: time_stream(server.client.speak(text, voice=VOICE)),
        }
        results = in_turn(contenders, SENTENCES, rounds=2)
    with reporting("kokoro-onnx", "onnxruntime") as report:
        report_arrivals(report, "Kokoro", results)


if __name__ == "__main__":
    main()
