"""A benchmark's figures, saved as `results/NAME.json` for `page.py`."""

import json
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

from corestage.bench.suite.measuring import machine
from corestage.bench.turns import ratio, spread

RESULTS = Path(__file__).with_name("results")
OURS, LIMIT = "Corestage", "Hardware limit"


@dataclass(frozen=True)
class Row:
    work: str
    who: str
    result: str
    speed: float | None = None
    """Against the fastest peer."""
    note: str = ""
    headline: bool = False
    baseline: bool = False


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
    ) -> None:
        """Less is better. Whoever is not named as ours or as the limit is a peer."""
        peers = [who for who in costs if not who.startswith((OURS, LIMIT))]
        best = min(peers, key=lambda who: ratio(costs[who], [1]), default=None)
        for who, own in costs.items():
            speed = round(ratio(costs[best], own), 2) if best else None
            result = spread(own, digits) if len(own) > 1 else f"{own[0]:.{digits}f}"
            about = notes.get(who, ""), who == headline, who == best
            self.add(Row(work, who, f"{result} {unit}".strip(), speed, *about))

    def figure(self, work: str, result: str, note: str = "") -> None:
        self.add(Row(work, OURS, result, note=note))

    def add(self, row: Row) -> None:
        self.rows.append(row)
        print(
            *filter(None, (row.work, row.who, row.result, row.speed, row.note)),
            sep=" | ",
            flush=True,
        )


@contextmanager
def reporting(*packages: str, **versions: str) -> Iterator[Report]:
    """Named after the running module. Nothing is saved unless the block ends well."""
    name = Path(sys.argv[0]).stem
    yield (report := Report())
    saved: dict[str, Any] = {
        "command": " ".join([f"python -m corestage.bench.suite.{name}", *sys.argv[1:]]),
        "machine": machine(),
        "versions": {package: version(package) for package in packages} | versions,
        "rows": list(map(asdict, report.rows)),
    }
    RESULTS.mkdir(exist_ok=True)
    (RESULTS / f"{name}.json").write_text(json.dumps(saved, indent=1, ensure_ascii=False) + "\n")
