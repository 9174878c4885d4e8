"""What OpenAI's options do with logits: bias them, and report them."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from corestage_runtime import Array
from corestage_shared.chat.options import json_option
from corestage_stages import InvalidRequest, Logprob, Request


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
