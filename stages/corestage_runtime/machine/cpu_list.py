"""Linux's notation for sets of CPUs: `0-3,8`."""

import re
from collections.abc import Iterable
from itertools import groupby

_RANGE = re.compile(r"\s*(\d{1,5})\s*(?:[-–]\s*(\d{1,5})\s*)?")


def parse_cpus(text: str) -> tuple[int, ...]:
    cpus: set[int] = set()
    for part in text.split(","):
        match = _RANGE.fullmatch(part)
        span = range(int(match[1]), int(match[2] or match[1]) + 1) if match else ()
        if not span:
            raise ValueError(f'{text!r} is not a list of CPUs such as "0-3,8"')
        cpus.update(span)
    return tuple(sorted(cpus))


def format_cpus(cpus: Iterable[int]) -> str:
    numbered = enumerate(sorted(cpus))
    runs = ([cpu for _, cpu in run] for _, run in groupby(numbered, lambda x: x[1] - x[0]))
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
