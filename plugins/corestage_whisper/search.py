"""Write one window's tokens: greedily, by beam search, or by sampling."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from corestage_runtime import Array, Script
from corestage_whisper.encoder import Encoded
from corestage_whisper.model import Reading, Whisper
from corestage_whisper.rules import Rules

_NEAR_TIE = 0.2  # nats: about the most by which the kept padding moves one token against another
# A tie between "The" and "the" changes no word itself, but it moves the later ones by this much.
_NEAR_TIE_AFTER_SPELLING = 1.5


@dataclass(frozen=True)
class Hypothesis:
    tokens: tuple[int, ...] = ()
    scores: tuple[float, ...] = ()
    """Each token's log-probability, and then the end token's if there was one."""
    near_tie: bool = False
    """Somewhere, two different words were almost equally likely."""
    spelling_tie: bool = False
    """The same, of two spellings of one word."""

    @property
    def complete(self) -> bool:
        """The model ended it, and not the limit on its length."""
        return len(self.scores) > len(self.tokens)

    @property
    def mean(self) -> float:
        return sum(self.scores) / max(1, len(self.scores))

    def __getitem__(self, part: slice) -> "Hypothesis":
        return Hypothesis(self.tokens[part], self.scores[: len(self.tokens)][part])


NOTHING = Hypothesis()


@dataclass(frozen=True)
class Search:
    model: Whisper
    rules: Rules
    opening: Sequence[int]
    timestamps: bool
    most_tokens: int
    start: Hypothesis = NOTHING
    """Every result begins with it."""

    def run(
        self, audio: Encoded, width: int, temperature: float, rng: np.random.Generator
    ) -> Script[Hypothesis]:
        """The best of `width` beams, or above temperature 0, of as many samples."""
        model, given = self.model, [*self.opening, *self.start.tokens]
        capacity = min(model.context, len(given) + self.most_tokens)
        beams, caches = [self.start], [model.decoder.new_cache(capacity)]
        logits = [(yield from model.feed(audio, caches[0], given))]
        finished: list[Hypothesis] = []
        while True:
            scores = [
                self.rules.apply(row, beam.tokens, self.timestamps)
                for row, beam in zip(logits, beams, strict=True)
            ]
            ties = [self._ties(beam, row) for beam, row in zip(beams, scores, strict=True)]
            if temperature:
                choices = _sampled(scores, width - len(finished), temperature, rng)
            else:
                choices = _likeliest(scores, beams, width)
            children: list[tuple[int, Hypothesis]] = []
            for parent, token in choices:
                beam = beams[parent]
                so_far = (*beam.scores, float(scores[parent][token]))
                if token == model.vocabulary.end:
                    finished.append(Hypothesis(beam.tokens, so_far, *ties[parent]))
                else:
                    children.append(
                        (parent, Hypothesis((*beam.tokens, token), so_far, *ties[parent]))
                    )
                if len(children) == width:
                    break
            parents, beams = [parent for parent, _ in children], [beam for _, beam in children]
            if len(finished) >= width or not beams or caches[0].length == capacity:
                return max(finished or beams, key=lambda hypothesis: hypothesis.mean)
            caches = [
                caches[parent].copy() if parent in parents[:i] else caches[parent]
                for i, parent in enumerate(parents)
            ]
            logits = yield [
                Reading(model, audio, cache, beam.tokens[-1:])
                for cache, beam in zip(caches, beams, strict=True)
            ]

    def _ties(self, beam: Hypothesis, scores: Array) -> tuple[bool, bool]:
        """`near_tie` and `spelling_tie`, once the beam has its next token."""
        margin = _NEAR_TIE_AFTER_SPELLING if beam.spelling_tie else _NEAR_TIE
        rivals = np.flatnonzero(scores > scores.max() - margin).tolist()
        words = list(filter(None, (self.model.vocabulary.letters([token]) for token in rivals)))
        return beam.near_tie or len(set(words)) > 1, beam.spelling_tie or len(words) > 1


def _likeliest(
    scores: Sequence[Array], beams: Sequence[Hypothesis], width: int
) -> list[tuple[int, int]]:
    """Pairs of beam and token, best first: enough that `width` of them are not the end token."""
    found = []
    for parent, (row, beam) in enumerate(zip(scores, beams, strict=True)):
        left, so_far = row.copy(), sum(beam.scores)
        for _ in range(width + 1):
            if left[token := int(left.argmax())] > -np.inf:
                found.append((-so_far - float(left[token]), parent, token))
            left[token] = -np.inf
    return [(parent, token) for _, parent, token in sorted(found)]


def _sampled(
    scores: Sequence[Array], count: int, temperature: float, rng: np.random.Generator
) -> list[tuple[int, int]]:
    """One token for each of `count` samples, which at first all share one beam."""
    masses = [
        np.exp((row - row.max()) / max(temperature, 1e-3)).cumsum(dtype=float) for row in scores
    ]
    parents = [i % len(scores) for i in range(count)]
    return [
        (i, int(masses[i].searchsorted(rng.random() * masses[i][-1], "right"))) for i in parents
    ]
