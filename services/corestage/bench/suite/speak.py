"""Long sentences through the running stack, beside piper-tts and sherpa-onnx on the same voice."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from piper import PiperVoice

from corestage.bench.speech import time_stream
from corestage.bench.suite.peers import peer_process, peer_versions
from corestage.bench.suite.places import PEER_MODELS
from corestage.bench.suite.report import OURS, Report, reporting
from corestage.bench.turns import in_turn
from corestage_piper.catalogue import Catalogue, pull
from corestage_stages import Audio
from tests.support.servers import serve

SENTENCES = [
    "When the kettle had finally boiled, she poured the water over the leaves and carried the "
    "heavy tray out into the garden where the others were waiting.",
    "The committee agreed that the old bridge should be repaired before the winter floods arrive "
    "and cut the northern villages off from the market town.",
    "Nobody in the office could remember who had ordered the enormous green sofa or why it had "
    "been delivered to the third floor on a Sunday.",
    "If you follow the river past the mill, cross at the stepping stones, and keep the hedge on "
    "your left, you will reach the inn by dusk.",
    "Our train was held outside the station for almost an hour while the engineers tried to "
    "persuade a swan to leave the track.",
    "He had read every book in the little library twice, and so he began, rather shyly at first, "
    "to write one of his own.",
]


def report_arrivals(report: Report, model: str, results: dict[str, list[dict[str, Any]]]) -> None:
    def arrivals(chunk: int) -> dict[str, list[float]]:
        return {who: [r["chunks"][chunk]["t_ms"] for r in rows] for who, rows in results.items()}

    report.compare(f"First audio of a long sentence, {model}", "ms", arrivals(0), headline=OURS)
    report.compare("All of it", "ms", arrivals(-1))
    stall = max(row["stall_at_ttfa_ms"] for row in results[OURS])
    report.figure("The longest stall", f"{stall:.0f} ms")


@contextmanager
def sherpa_onnx(
    name: str, phonemize: Callable[[str], str], **setup: Any
) -> Iterator[Callable[[str], dict[str, Any]]]:
    """It takes phonemes, and gives a sentence whole."""
    with peer_process("sherpa_speech", folder=PEER_MODELS / "sherpa_speech" / name, **setup) as ask:

        def speak(text: str) -> Iterator[Audio]:
            length = ask(text=text, phonemes=phonemize(text))
            assert length, "sherpa-onnx made no sound"
            yield Audio(np.zeros(length, np.float32), setup["metadata"]["sample_rate"])

        yield lambda text: time_stream(speak(text))


def main(voice: str = "en_US-ljspeech-medium") -> None:
    assert all(len(sentence.split()) >= 20 for sentence in SENTENCES)
    pull(voice)
    peer = PiperVoice.load(graph := Catalogue(voice).default.graph)
    metadata = {"comment": "piper", "language": "English", "n_speakers": 1}
    metadata["sample_rate"] = peer.config.sample_rate
    ids = {phoneme: number for phoneme, (number,) in peer.config.phoneme_id_map.items()}

    def phonemize(text: str) -> str:
        return "".join(phoneme for sentence in peer.phonemize(text) for phoneme in sentence)

    with (
        sherpa_onnx(voice, phonemize, graph=graph, metadata=metadata, phonemes=ids) as sherpa,
        serve() as server,
    ):
        contenders = {
            "piper-tts": lambda text: time_stream(
                Audio(chunk.audio_float_array, chunk.sample_rate) for chunk in peer.synthesize(text)
            ),
            "sherpa-onnx": sherpa,
            OURS: lambda text: time_stream(server.client.speak(text, voice=voice)),
        }
        results = in_turn(contenders, SENTENCES, rounds=4)

    with reporting("piper-tts", "onnxruntime", **peer_versions("sherpa-onnx")) as report:
        report_arrivals(report, "Piper", results)


if __name__ == "__main__":
    main(*sys.argv[1:])
