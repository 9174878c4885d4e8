"""Long sentences through the running stack, beside piper-tts on the same voice."""

import sys
import time
from collections.abc import Iterable
from dataclasses import dataclass

from piper import PiperVoice

from benchmarks.measuring import in_turn, print_machine, ratio, spread
from corestage_piper.catalogue import Catalogue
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


@dataclass(frozen=True)
class Timing:
    """In milliseconds."""

    first_audio: float
    total: float
    stall: float
    """How long a player that starts at the first chunk would run dry."""


def timed(chunk_seconds: Iterable[float]) -> Timing:
    began, arrivals, starts, played = time.perf_counter(), [], [], 0.0
    for seconds in chunk_seconds:
        arrivals.append(1000 * (time.perf_counter() - began))
        starts.append(arrivals[-1] - played)
        played += 1000 * seconds
    return Timing(arrivals[0], 1000 * (time.perf_counter() - began), max(starts) - arrivals[0])


def main(voice: str = "en_US-ljspeech-medium") -> None:
    assert all(len(sentence.split()) >= 20 for sentence in SENTENCES)
    with serve() as server:
        peer = PiperVoice.load(Catalogue(voice).default.graph)
        contenders = {
            "piper-tts": lambda text: timed(
                len(chunk.audio_int16_array) / chunk.sample_rate for chunk in peer.synthesize(text)
            ),
            "Corestage": lambda text: timed(
                audio.seconds for audio in server.client.speak(text, voice=voice)
            ),
        }
        results = in_turn(contenders, SENTENCES, rounds=5)

    print_machine("piper-tts")
    print(f"{len(SENTENCES)} sentences of 20 words or more, 5 rounds, {voice}")
    for figure in ("first_audio", "total"):
        theirs, ours = ([getattr(row, figure) for row in results[name]] for name in contenders)
        print(
            f"{figure:12} piper-tts {spread(theirs)} ms, Corestage {spread(ours)} ms: "
            f"{ratio(ours, theirs):.2f}x"
        )
    print(f"longest stall {max(row.stall for row in results['Corestage']):.0f} ms")


if __name__ == "__main__":
    main(*sys.argv[1:])
