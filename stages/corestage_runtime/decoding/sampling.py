"""Choose a token from logits, by the same rules and in the same order as transformers."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from corestage_runtime.arrays import Array
from corestage_runtime.chat_options import json_option
from corestage_stages import InvalidRequest, Logprob, Request


@dataclass(frozen=True)
class Sampler:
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
        """Changes `logits` in place."""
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


class Biases:
    """What OpenAI's options add to one reply's logits: `logit_bias`, less the two penalties."""

    def __init__(self, request: Request, vocabulary: int) -> None:
        self._frequency = request.number("frequency_penalty", 0, -2, 2)
        self._presence = request.number("presence_penalty", 0, -2, 2)
        self._counts: Counter[int] = Counter()
        biases = json_option(request, "logit_bias", dict)
        used = biases or self._frequency or self._presence
        self._added = np.zeros(vocabulary if used else 0, np.float32)
        for token, bias in biases.items():
            if not (token.isdecimal() and len(token) < 10 and int(token) < vocabulary):
                raise InvalidRequest(
                    f"logit_bias takes token ids from 0 to {vocabulary - 1}, not {token[:20]!r}"
                )
            if not (isinstance(bias, int | float) and -100 <= bias <= 100):
                raise InvalidRequest(f"the logit_bias of {token} must be from -100 to 100")
            self._added[int(token)] = bias

    def count(self, token: int) -> None:
        """The reply has gained this token."""
        if self._added.size:
            self._added[token] -= self._frequency + (0 if self._counts[token] else self._presence)
            self._counts[token] += 1

    def apply(self, logits: Array) -> None:
        if self._added.size:
            logits += self._added


def logprob_of(token: int, logits: Array, others: int, spell: Callable[[int], bytes]) -> Logprob:
    """With the likeliest `others` in its place."""
    shifted = logits - logits.max()
    scores = shifted - np.log(np.exp(shifted).sum())
    best = scores.argpartition(-others)[-others:].tolist() if others else []
    top = (Logprob(spell(i), float(scores[i])) for i in sorted(best, key=lambda i: -scores[i]))
    return Logprob(spell(token), float(scores[token]), tuple(top))
