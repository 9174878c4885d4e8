"""Convert the peers' larger models ahead, so that a run does not spend its time on that."""

from itertools import product

from corestage.bench.suite.chat import FORMATS, models, peers_of
from corestage.bench.suite.parakeet import exported
from corestage.bench.suite.whisper_peers import whisper_peers
from tests.support.whisper import BASE, SMALL, TURBO


def main() -> None:
    for model in (BASE, SMALL, TURBO):
        with whisper_peers(model):
            pass
    exported()
    for model, precision in product(models().values(), FORMATS):
        with peers_of(model, precision):
            pass


if __name__ == "__main__":
    main()
