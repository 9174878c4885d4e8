"""Long sentences through the running stack, beside piper-tts on the same voice."""

import sys

from piper import PiperVoice

from benchmarks.measuring import print_machine
from corestage.bench.speech import time_stream
from corestage.bench.turns import in_turn, ratio, spread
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


def main(voice: str = "en_US-ljspeech-medium") -> None:
    assert all(len(sentence.split()) >= 20 for sentence in SENTENCES)
    with serve() as server:
        peer = PiperVoice.load(Catalogue(voice).default.graph)
        contenders = {
            "piper-tts": lambda text: time_stream(
                Audio(chunk.audio_float_array, chunk.sample_rate) for chunk in peer.synthesize(text)
            ),
            "Corestage": lambda text: time_stream(server.client.speak(text, voice=voice)),
        }
        results = in_turn(contenders, SENTENCES, rounds=5)

    print_machine("piper-tts")
    print(f"{len(SENTENCES)} sentences of 20 words or more, 5 rounds, {voice}")
    for figure, chunk in (("first audio", 0), ("total", -1)):
        theirs, ours = (
            [row["chunks"][chunk]["t_ms"] for row in results[name]] for name in contenders
        )
        print(
            f"{figure:12} piper-tts {spread(theirs)} ms, Corestage {spread(ours)} ms: "
            f"{ratio(ours, theirs):.2f}x"
        )
    print(f"longest stall {max(row['stall_at_ttfa_ms'] for row in results['Corestage']):.0f} ms")


if __name__ == "__main__":
    main(*sys.argv[1:])
