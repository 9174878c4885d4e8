"""The small decoder that gives a frame's other 15 codes, in a pass for each.

Every pass empties the processor's caches, so Python runs several times slower between them than it
otherwise would. A pass is therefore one program, with its head, and all else is prepared before.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from corestage_runtime import (
    Array,
    Blocks,
    KVCache,
    Linear,
    Matrix,
    Pool,
    Program,
    Rows,
    Sampler,
    Weights,
    Work,
    llama_layers,
    widened,
)

_AT = "talker.code_predictor"


class Predictor:
    def __init__(
        self,
        pool: Pool,
        weights: Weights,
        config: Mapping[str, Any],
        tables: Sequence[Array],
        *,
        exact: bool,
    ) -> None:
        """`tables` holds the embeddings of each of a frame's codes."""
        self._tables, self._codes = tables, config["vocab_size"]
        self._programs: list[Program] = []
        self.matrices: list[Matrix] = []
        """Each as often as a frame reads it."""
        for i in range(len(tables) - 1):
            net = Blocks(weights, f"{_AT}.model", config, exact=exact)
            llama_layers(net, head_norms=True)
            head = weights.matrix(f"{_AT}.lm_head.{i}", (self._codes, net.width))
            net.ops.linear(net.x, head, out=net.ops.argument(self._codes))
            self._programs.append(net.ops.build(pool))
            self.matrices += [*net.matrices, head]
        self._layout, positions = net.layout, np.arange(len(tables))
        self._angles = net.rotaries[0].angles(positions, np.zeros(len(positions), bool))
        self._caches: list[KVCache] = []  # nothing in them outlives a frame
        self._narrowing = None
        if net.width != tables[0].shape[1]:
            self._narrowing = Linear(pool, weights.matrix(f"{_AT}.small_to_mtp_projection"))

    def complete(self, frames: Sequence["Completion"]) -> list[list[int]]:
        """All of each frame's codes."""
        while len(self._caches) < len(frames):
            self._caches.append(KVCache(self._layout, len(self._tables)))
        caches, codes = self._caches[: len(frames)], [[frame.first] for frame in frames]

        # The first pass has two rows for each frame: the talker's state, and code 0.
        x = np.array([row for f in frames for row in (f.state, widened(self._tables[0][f.first]))])
        angles = np.tile(self._angles[:2], (len(frames), 1))
        logits = self._pass(0, x, angles, [Rows(2, [cache]) for cache in caches])[1::2]

        batch = [Rows(1, [cache]) for cache in caches]
        every_angle = np.repeat(self._angles[:, None], len(frames), axis=1)
        for group in range(1, len(self._tables)):
            for frame, own, row in zip(frames, codes, logits, strict=True):
                own.append(frame.sampler.choose(row, frame.rng))
            if group < len(self._programs):
                x = widened(self._tables[group].take([own[-1] for own in codes], axis=0))
                logits = self._pass(group, x, every_angle[group + 1], batch)
        return codes

    def _pass(self, group: int, x: Array, angles: Array, batch: Sequence[Rows]) -> Array:
        """From rows that end with this group's code, the logits of the next."""
        for rows in batch:
            rows.caches[0].length = group + 2 - rows.count
        if self._narrowing:
            x = self._narrowing(x)
        logits = np.empty((len(x), self._codes), np.float32)
        self._programs[group].run([x, angles, logits], batch)
        return logits


@dataclass(frozen=True, eq=False)
class Completion(Work):
    """Answered with all of a frame's codes."""

    predictor: Predictor
    state: Array
    """The talker's, from which it chose the `first` code."""
    first: int
    sampler: Sampler
    rng: np.random.Generator

    @property
    def kind(self) -> object:
        return self.predictor

    def do(self, batch: Sequence[Self]) -> Sequence[object]:
        return self.predictor.complete(batch)
