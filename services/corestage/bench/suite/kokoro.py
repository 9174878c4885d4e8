"""Long sentences through the running stack, beside kokoro-onnx and sherpa-onnx."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from kokoro_onnx import Kokoro

from corestage.bench.speech import time_stream
from corestage.bench.suite.peers import peer_versions
from corestage.bench.suite.report import OURS, reporting
from corestage.bench.suite.speak import SENTENCES, report_arrivals, sherpa_onnx
from corestage.bench.turns import in_turn
from corestage_kokoro_tts import files
from corestage_kokoro_tts.voices import STYLE_WIDTH
from corestage_stages import Audio
from tests.support import kokoro
from tests.support.servers import serve

VOICE = "af_heart"
GRAPHS = {"float32": files.GRAPH, "int8": "onnx/model_quantized.onnx"}
METADATA = {"sample_rate": 24_000, "n_speakers": 1, "has_espeak": 1, "style_dim": "510,1,256"}


class Peer:
    """Its `create_stream` cuts text only after 510 phonemes, so it would be no sooner."""

    def __init__(self, graph: str, voice: Path) -> None:
        styles = np.fromfile(voice, np.float32)
        with tempfile.NamedTemporaryFile(suffix=".npz") as voices:
            np.savez(voices.name, voice=styles.reshape(-1, 1, STYLE_WIDTH))
            self.model = Kokoro(graph, voices.name)

    def __call__(self, text: str) -> dict[str, Any]:
        return time_stream(self._speak(text))

    def _speak(self, text: str) -> Iterator[Audio]:
        yield Audio(*self.model.create(text, "voice"))


def main() -> None:
    with serve(kokoro.config()) as server, ExitStack() as processes:
        voice = files.voices(kokoro.MODEL, kokoro.SETTINGS)[VOICE]
        contenders: dict[str, Callable[[str], dict[str, Any]]] = {}
        for precision, name in GRAPHS.items():
            graph = hf_hub_download(kokoro.MODEL, name)
            contenders[f"kokoro-onnx, {precision}"] = peer = Peer(graph, voice)
            tokenizer, setup = peer.model.tokenizer, {"graph": graph, "kokoro_voice": voice}
            setup |= {"metadata": METADATA, "phonemes": tokenizer.vocab}
            sherpa = sherpa_onnx(f"kokoro-{precision}", tokenizer.phonemize, **setup)
            contenders[f"sherpa-onnx, {precision}"] = processes.enter_context(sherpa)
        contenders[OURS] = lambda text: time_stream(server.client.speak(text, voice=VOICE))
        results = in_turn(contenders, SENTENCES)
    with reporting("kokoro-onnx", "onnxruntime", **peer_versions("sherpa-onnx")) as report:
        report_arrivals(report, "Kokoro", results)


if __name__ == "__main__":
    main()
