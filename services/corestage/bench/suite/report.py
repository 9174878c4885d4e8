"""A benchmark's figures, saved as `results/NAME.json` for `page.py`."""

import json
import os
import subprocess
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from corestage.bench.suite.measuring import machine
from corestage.bench.suite.places import ROOT
from corestage.bench.turns import spread

RESULTS = Path(__file__).with_name("results")
OURS, LIMIT = "Corestage", "Hardware limit"
RUN_VARIABLE = "CORESTAGE_BENCH_RUN"
"""When the run of several benchmarks began."""


@dataclass(frozen=True)
class Row:
    work: str
    who: str
    result: str
    speed: float | None = None
    """Against the fastest peer, by their medians."""
    note: str = ""
    headline: bool = False
    baseline: bool = False
    mean: str = ""
    mean_speed: float | None = None
    mean_baseline: bool = False


@dataclass
class Report:
    rows: list[Row] = field(default_factory=list)

    def compare(
        self,
        work: str,
        unit: str,
        costs: Mapping[str, Sequence[float]],
        digits: int = 0,
        notes: Mapping[str, str] = {},
        headline: str = "",
        aside: Collection[str] = (),
    ) -> None:
        """Less is better. Whoever is not named as ours or as the limit is a peer.

        The peers in `aside` are shown, but cannot be the baseline.
        """
        peers = [who for who in costs if not who.startswith((OURS, LIMIT)) and who not in aside]
        medians = {who: float(np.median(own)) for who, own in costs.items()}
        means = {who: float(np.mean(own)) for who, own in costs.items()}
        best = min(peers, key=medians.__getitem__, default=None)
        best_mean = min(peers, key=means.__getitem__, default=None)
        for who, own in costs.items():
            result = spread(own, digits) if len(own) > 1 else f"{own[0]:.{digits}f}"
            speed = round(medians[best] / medians[who], 2) if best else None
            about = notes.get(who, ""), who == headline, who == best
            row = Row(work, who, f"{result} {unit}".strip(), speed, *about)
            if best_mean:
                mean = f"{means[who]:.{digits}f} {unit}".strip()
                speed = round(means[best_mean] / means[who], 2)
                row = replace(row, mean=mean, mean_speed=speed, mean_baseline=who == best_mean)
            self.add(row)

    def figure(self, work: str, result: str, note: str = "") -> None:
        self.add(Row(work, OURS, result, note=note))

    def add(self, row: Row) -> None:
        self.rows.append(row)
        print(
            *filter(None, (row.work, row.who, row.result, row.speed, row.note)),
            sep=" | ",
            flush=True,
        )


def now() -> str:
    return f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"


def commit() -> str:
    """What a run itself writes is not a change."""

    def git(*arguments: str) -> str:
        return subprocess.check_output(["git", *arguments], cwd=ROOT, text=True).strip()

    written = [f":!{path}" for path in (RESULTS.relative_to(ROOT), "docs", "README.md")]
    changed = git("diff", "--name-only", "HEAD", "--", *written)
    return git("rev-parse", "--short", "HEAD") + (" with changes" if changed else "")


@contextmanager
def reporting(*packages: str, **versions: str) -> Iterator[Report]:
    """Named after the running module. Nothing is saved unless the block ends well."""
    name = Path(sys.argv[0]).stem
    yield (report := Report())
    saved: dict[str, Any] = {
        "command": " ".join([f"python -m corestage.bench.suite.{name}", *sys.argv[1:]]),
        "machine": machine(),
        "date": os.environ.get(RUN_VARIABLE) or now(),
        "commit": commit(),
        "versions": {package: version(package) for package in packages} | versions,
        "rows": list(map(asdict, report.rows)),
    }
    RESULTS.mkdir(exist_ok=True)
    (RESULTS / f"{name}.json").write_text(json.dumps(saved, indent=1, ensure_ascii=False) + "\n")
