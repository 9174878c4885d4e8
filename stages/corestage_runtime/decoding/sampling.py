"""Choose a token from logits, by the same rules and in the same order as transformers."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from corestage_runtime.arrays import Array
from corestage_stages import Request


@dataclass(frozen=True)
class Sampler:
    """Chooses a token by the same rules, and in the same order, as transformers."""

    temperature: float
    top_k: int
    top_p: float
    repetition_penalty: float
    min_p: float = 0

    @classmethod
    def of(cls, request: Request, defaults: Mapping[str, Any]) -> Self:
        """The request's options, over a model's `generation_config.json`."""
        given = {key: value for key, value in defaults.items() if value is not None}
        temperature = given.get("temperature", 1.0) if given.get("do_sample") else 0.0
        return cls(
            request.number("temperature", temperature, 0, 5),
            max(0, request.integer("top_k", given.get("top_k", 50), -1, 1_000_000)),
            request.number("top_p", given.get("top_p", 1.0), 0, 1),
            request.number("repetition_penalty", given.get("repetition_penalty", 1.0), 0.1, 10),
            request.number("min_p", given.get("min_p", 0.0), 0, 1),
        )

    def choose(self, logits: Array, rng: np.random.Generator, seen: Collection[int] = ()) -> int:
        """The tokens in `seen` get the repetition penalty, which changes `logits` in place."""
        if seen and self.repetition_penalty != 1:
            ids, penalty = np.fromiter(seen, int), self.repetition_penalty
            logits[ids] = np.where(logits[ids] < 0, logits[ids] * penalty, logits[ids] / penalty)
        if self.temperature == 0:
            return int(logits.argmax())
        count = min(self.top_k or len(logits), len(logits))
        best = logits.argpartition(-count)[-count:]
        best = best[(-logits[best]).argsort()]
        scores = logits[best].astype(np.float64)
        odds = np.exp((scores - scores[0]) / self.temperature)
        mass = odds.cumsum()
        last = mass.searchsorted(self.top_p * mass[-1])
        if self.min_p:
            last = min(last, (odds >= self.min_p).sum() - 1)
        return int(best[mass.searchsorted(rng.random() * mass[last])])
