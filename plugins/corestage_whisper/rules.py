"""Which tokens may come next."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from corestage_runtime import Array
from corestage_whisper.vocabulary import Vocabulary

_LATEST_FIRST_TIMESTAMP = 50  # positions: 1 s


class Rules:
    def __init__(self, vocabulary: Vocabulary, generation: Mapping[str, Any]) -> None:
        self._end, self._zero = vocabulary.end, vocabulary.first_timestamp
        controls = range(self._end + 1, self._zero)
        self._never = np.array([*(generation.get("suppress_tokens") or ()), *controls])
        self._not_first = [*vocabulary.encode(" "), self._end]

    def apply(self, logits: Array, written: Sequence[int], timestamps: bool) -> Array:
        """The log-probability of each token after those `written`. Changes `logits`."""
        logits[self._never] = -np.inf
        if not written:
            logits[self._not_first] = -np.inf
        if timestamps:
            self._order_timestamps(logits, written)
        else:
            logits[self._zero :] = -np.inf
        logits -= log_total(logits)
        return logits

    def _order_timestamps(self, logits: Array, written: Sequence[int]) -> None:
        """Each stretch of text lies between two timestamps, and time never runs back."""
        text, times = logits[: self._zero], logits[self._zero :]
        stamps = [token - self._zero for token in written if token >= self._zero]
        if not stamps:
            text[:] = times[_LATEST_FIRST_TIMESTAMP + 1 :] = -np.inf
        elif written[-1] < self._zero:  # inside a stretch
            times[: stamps[-1] + 1] = -np.inf
        elif len(stamps) % 2:  # one has just opened
            times[:] = -np.inf
        else:
            text[: self._end] = times[: stamps[-1]] = -np.inf
        # The chance of a timestamp is spread over many neighbours, so they compete as one.
        if times.max() > -np.inf and log_total(times) > text.max():
            text[:] = -np.inf


def log_total(logits: Array) -> float:
    peak = logits.max()
    return float(peak + np.log(np.exp(logits - peak).sum()))
