"""A loaded Parakeet, and the work that scripts ask of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from corestage_parakeet.checkpoint import SUBSAMPLING, Checkpoint
from corestage_parakeet.conformer import Conformer
from corestage_parakeet.features import HOP, log_mel
from corestage_parakeet.subsampling import Subsampling
from corestage_parakeet.transducer import Prediction, Transducer
from corestage_parakeet.vocabulary import Vocabulary
from corestage_runtime import Array, Pool, Script, Window, Work, model_files
from corestage_stages import Samples, StageSpec, State

FRAME = SUBSAMPLING * HOP  # samples: 80 ms
SHORTEST = 2 * HOP  # samples
_PASS_ROWS = 256  # frames: more share no more of the cost of reading the weights


class Parakeet:
    def __init__(self, spec: StageSpec) -> None:
        pool = Pool(spec)
        checkpoint = Checkpoint(spec, pool)
        self._bins: int = checkpoint.encoder["num_mel_bins"]
        self._subsampling = Subsampling(pool, checkpoint)
        self._conformer = Conformer(pool, checkpoint, longest=-(-Window.MOST_SAMPLES // FRAME))
        self.transducer = Transducer(pool, checkpoint)
        self.vocabulary = Vocabulary(model_files.require(spec.model, "tokenizer.json"))
        self._blocks = [_BlockPass(self._conformer, i) for i in range(self._conformer.depth)]

    def encode(self, samples: Samples) -> Script[Array]:
        """The frames as the joint network reads them, a block to a step."""
        x = self._subsampling(log_mel(samples, self._bins))
        yield State.RUNNING
        for block in self._blocks:
            x = yield _Encoding(block, x)
        return self.transducer.project_frames(x)

    def join(self, frame: Array, prediction: Prediction) -> Script[tuple[Array, Array]]:
        """The logits of the tokens, and those of the durations."""
        logits = yield _Joining(self.transducer, frame, prediction)
        return logits[: self.transducer.tokens], logits[self.transducer.tokens :]


@dataclass(frozen=True, eq=False)
class _BlockPass:
    conformer: Conformer
    index: int


@dataclass(frozen=True, eq=False)
class _Encoding(Work):
    ends_step = True

    block: _BlockPass
    x: Array

    @property
    def kind(self) -> object:
        return self.block

    def do(self, batch: Sequence[Self]) -> Sequence[object]:
        conformer, index = self.block.conformer, self.block.index
        passes = _passes([work.x for work in batch])
        return [x for sequences in passes for x in conformer.run_block(index, sequences)]


def _passes(sequences: Sequence[Array]) -> Iterator[list[Array]]:
    together: list[Array] = []
    for sequence in sequences:
        if together and sum(map(len, together)) + len(sequence) > _PASS_ROWS:
            yield together
            together = []
        together.append(sequence)
    yield together


@dataclass(frozen=True, eq=False)
class _Joining(Work):
    ends_step = True

    transducer: Transducer
    frame: Array
    prediction: Prediction

    @property
    def kind(self) -> object:
        return self.transducer

    def do(self, batch: Sequence[Self]) -> Sequence[object]:
        return list(self.transducer.join([w.frame for w in batch], [w.prediction for w in batch]))
