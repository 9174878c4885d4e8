"""What every benchmark does alike: take turns, and report medians with their spread."""

import os
import re
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import TypeVar

import numpy as np

from tests.support.speech import VARIABLE, speech_folder

Case = TypeVar("Case")
Result = TypeVar("Result")

THREADS = len(os.sched_getaffinity(0))
_SETTLE_SECONDS = 0.15  # thread pools spin for a while after their work


def speech_data() -> Path:
    return speech_folder() or sys.exit(
        f"set {VARIABLE} to a folder of recordings; see docs/development.md"
    )


def in_turn(
    contenders: Mapping[str, Callable[[Case], Result]],
    cases: Sequence[Case],
    rounds: int = 1,
    warm_up: Case | None = None,
) -> dict[str, list[Result]]:
    """Every contender on every case, one after another, so that noise falls on all alike."""
    results: dict[str, list[Result]] = {name: [] for name in contenders}
    for run in contenders.values():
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


def print_machine(*packages: str) -> None:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    versions = ", ".join(f"{name} {version(name)}" for name in ("onnxruntime", *packages))
    print(f"\n{model[1] if model else 'unknown CPU'}, {THREADS} CPUs; {versions}")
