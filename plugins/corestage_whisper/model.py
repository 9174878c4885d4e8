"""A loaded Whisper, and the work that scripts ask of it."""

from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Self

import numpy as np

from corestage_runtime import (
    Array,
    KVCache,
    Pool,
    Rows,
    Script,
    Tensors,
    Work,
    model_files,
    widened,
)
from corestage_stages import Samples, StageSpec, State
from corestage_whisper.calibration import calibrate
from corestage_whisper.checkpoint import Checkpoint
from corestage_whisper.encoder import Encoded, Encoder
from corestage_whisper.network import Decoder
from corestage_whisper.padding import Layout, Padding, full_window, positions_for
from corestage_whisper.rules import log_total
from corestage_whisper.vocabulary import Vocabulary

_PADDING_MADE_BY = (
    "corestage_whisper.babble",
    "corestage_whisper.calibration",
    "corestage_whisper.checkpoint",
    "corestage_whisper.clustering",
    "corestage_whisper.encoder",
    "corestage_whisper.features",
    "corestage_whisper.model",
    "corestage_whisper.network",
    "corestage_whisper.padding",
    "corestage_whisper.rules",
    "corestage_whisper.vocabulary",
)
_PROBE_TEXT = " Well, I know where we are going now."
_PIECE = 48  # tokens read in one step, so that a long text holds up the others only briefly


class Whisper:
    def __init__(self, spec: StageSpec) -> None:
        checkpoint = Checkpoint(spec, pool := Pool(spec))
        weights = checkpoint.weights
        self.generation = checkpoint.generation
        tokenizer = model_files.require(spec.model, "tokenizer.json")
        self.vocabulary = Vocabulary(tokenizer, self.generation)
        self.context: int = checkpoint.config["max_target_positions"]
        self.aligns_well = bool(checkpoint.named_alignment_heads)
        self.decoder = Decoder(pool, checkpoint)
        self.encoder = Encoder(pool, checkpoint, self.decoder)
        table = "model.decoder.embed_tokens.weight"
        weights.tensors.check(table, (checkpoint.config["vocab_size"], self.decoder.width))
        self._embedding = weights.tensors[table]
        self._places = weights.tensors.floats(
            "model.decoder.embed_positions.weight", (self.context, self.decoder.width)
        )
        name = f"whisper-padding-{spec.precision}"
        kept = Tensors.derived(name, checkpoint.files, _PADDING_MADE_BY, self._calibrate)
        self.padding = Padding(**kept) if kept else None
        """None if no padding passed this model's check."""

    def encode(self, samples: Samples, shorten: bool) -> Generator[State, None, Encoded]:
        """With `shorten`, the kept padding stands in for the end of the window."""
        if shorten and self.padding:
            return self.encoder.encode(samples, self.padding.layout(positions_for(samples)))
        return self.encoder.encode(samples, full_window())

    def feed(self, audio: Encoded, own: KVCache, tokens: Sequence[int]) -> Script[Array]:
        """Read any number of tokens, and give the logits of the one that follows."""
        *pieces, last = _pieces(tokens)
        for piece in pieces:
            yield Reading(self, audio, own, piece, predicts=False)
        logits: Array = yield Reading(self, audio, own, last)
        return logits

    def attention(self, audio: Encoded, tokens: Sequence[int]) -> Script[Array]:
        """The alignment heads' scores as they read `tokens`: [heads, tokens, positions]."""
        own, parts = self.decoder.new_cache(len(tokens)), []
        for piece in _pieces(tokens):
            scores = np.empty((self.decoder.watched, len(piece), audio.cache.length), np.float32)
            yield Reading(self, audio, own, piece, predicts=False, scores=scores)
            parts.append(scores[:, :, audio.audio])
        return np.concatenate(parts, axis=1)

    def read(self, batch: Sequence["Reading"]) -> list[Array | None]:
        """One pass over the decoder's weights."""
        states = self._states(batch)
        ends = accumulate(len(reading.tokens) for reading in batch)
        last = [end - 1 for end, reading in zip(ends, batch, strict=True) if reading.predicts]
        logits = iter(self.decoder.head(states[last]))
        return [next(logits) if reading.predicts else None for reading in batch]

    def predict(self, samples: Samples, layout: Layout) -> Array:
        """Log-probabilities of the language, the first timestamp, and each token of a text."""
        steps = self.encoder.encode(samples, layout)
        try:
            while True:
                next(steps)
        except StopIteration as stop:
            audio = stop.value
        vocabulary = self.vocabulary
        opening = vocabulary.opening(vocabulary.languages[0], "transcribe", timestamps=True)
        tokens = [*opening, vocabulary.first_timestamp, *vocabulary.encode(_PROBE_TEXT)]
        reading = Reading(self, audio, self.decoder.new_cache(len(tokens)), tokens)
        logits = self.decoder.head(self._states([reading]))
        return np.array([row - log_total(row) for row in logits])

    def _states(self, batch: Sequence["Reading"]) -> Array:
        embedded = [
            widened(self._embedding[list(r.tokens)]) + self._places[r.own.length :][: len(r.tokens)]
            for r in batch
        ]
        rows = [Rows(len(r.tokens), [r.own, r.audio.cache], r.scores) for r in batch]
        return self.decoder.run(embedded, rows)

    def _calibrate(self) -> Iterable[tuple[str, Array]]:
        padding = calibrate(self.encoder, self.predict)
        arrays = vars(padding) if padding else {}
        return [(name, array) for name, array in arrays.items() if array is not None]


@dataclass(frozen=True, eq=False)
class Reading(Work):
    """Add tokens to a sequence. If it `predicts`, it is answered with the next token's logits."""

    ends_step = True

    model: Whisper
    audio: Encoded
    own: KVCache
    tokens: Sequence[int]
    predicts: bool = True
    scores: Array | None = None

    @property
    def kind(self) -> object:
        return self.model

    def do(self, batch: Sequence[Self]) -> Sequence[object]:
        return self.model.read(batch)


def _pieces(tokens: Sequence[int]) -> list[Sequence[int]]:
    return [tokens[start : start + _PIECE] for start in range(0, len(tokens), _PIECE)]
