"""Long sentences through the running stack, beside piper-tts on the same voice."""

import sys
from typing import Any

from piper import PiperVoice

from corestage.bench.speech import time_stream
from corestage.bench.suite.report import OURS, Report, reporting
from corestage.bench.turns import in_turn
from corestage_piper.catalogue import Catalogue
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


def main(voice: str = "en_US-ljspeech-medium") -> None:
    assert all(len(sentence.split()) >= 20 for sentence in SENTENCES)
    with serve() as server:
        peer = PiperVoice.load(Catalogue(voice).default.graph)
        contenders = {
            "piper-tts": lambda text: time_stream(
                Audio(chunk.audio_float_array, chunk.sample_rate) for chunk in peer.synthesize(text)
            ),
            OURS: lambda text: time_stream(server.client.speak(text, voice=voice)),
        }
        results = in_turn(contenders, SENTENCES, rounds=5)

    with reporting("piper-tts", "onnxruntime") as report:
        report_arrivals(report, "Piper", results)


if __name__ == "__main__":
    main(*sys.argv[1:])
