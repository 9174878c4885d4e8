"""Follow a render from inside the pipeline, for its progress and its step cache."""

import time
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from corestage_stages import Progress

_REPORT_EVERY = 0.5  # seconds


class Meter:
    """Counts blocks, as one step can take many minutes."""

    def __init__(self, blocks: int, report: Callable[[Progress], None]) -> None:
        """`blocks` is a guess at how many a step runs, until the first has shown it."""
        self._per_step, self._report = blocks, report
        self.steps = self._blocks = 0
        self._began = self._reported = 0.0

    def block(self, total: int) -> None:
        """One is about to run."""
        self._began = self._began or time.monotonic()
        if time.monotonic() > self._reported + _REPORT_EVERY:
            self._send(self.steps + min(self._blocks / self._per_step, 0.99), total)
        self._blocks += 1

    def step(self, total: int) -> None:
        """One has ended."""
        self.steps, self._per_step, self._blocks = self.steps + 1, self._blocks or self._per_step, 0
        self._send(self.steps, total)

    def _send(self, done: float, total: int) -> None:
        self._reported = time.monotonic()
        remaining = (self._reported - self._began) / done * (total - done) if done else 0
        self._report(Progress(done, total, "steps", remaining))


class StepCache:
    """Where the model's output has hardly changed since the step before, the next reuses it."""

    def __init__(self, threshold: float) -> None:
        self._threshold, self._call = threshold, 0
        self._last: dict[int, tuple[Any, bool]] = {}  # by call in the step: output, and if steady

    def next_step(self) -> None:
        self._call = 0

    def __call__(self, compute: Callable[[], Any], final: bool) -> Any:
        self._call += 1
        before, steady = self._last.get(self._call, (None, False))
        if steady and not final:
            self._last[self._call] = before, False
            return before
        output = compute()
        if self._threshold:
            steady = before is not None and _change(before, output) < self._threshold
            self._last[self._call] = output, steady
        return output


def _change(before: Any, after: Any) -> float:
    old, new = (_flat(output[0]) for output in (before, after))
    return float((new - old).abs().mean() / old.abs().mean())


def _flat(prediction: Tensor | list[Tensor]) -> Tensor:
    return torch.cat([part.flatten() for part in prediction])
