"""Measure contenders in turn, and report medians with their spread."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

import numpy as np

Case = TypeVar("Case")
Result = TypeVar("Result")

_SETTLE_SECONDS = 0.15  # thread pools spin for a while after their work


def in_turn(
    contenders: Mapping[str, Callable[[Case], Result]],
    cases: Sequence[Case],
    rounds: int = 1,
    warm_up: Case | None = None,
    *,
    warm: bool = False,
) -> dict[str, list[Result]]:
    """Every contender on every case, one after another, so that noise falls on all alike.

    Unless they are `warm` already, each first has one turn that does not count.
    """
    results: dict[str, list[Result]] = {name: [] for name in contenders}
    for run in () if warm else contenders.values():
        run(cases[0] if warm_up is None else warm_up)
    order = list(contenders)
    for case in [*cases] * rounds:
        for name in order:
            time.sleep(_SETTLE_SECONDS)
            results[name].append(contenders[name](case))
        order.append(order.pop(0))
    return results


def spread(values: Sequence[float], digits: int = 0) -> str:
    """The median, then the 10th and 90th percentiles."""
    low, median, high = np.percentile(values, [10, 50, 90])
    return f"{median:.{digits}f} ({low:.{digits}f}-{high:.{digits}f})"


def ratio(values: Sequence[float], others: Sequence[float]) -> float:
    return float(np.median(values) / np.median(others))
