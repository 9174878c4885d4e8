"""Write the saved results into docs/benchmarks.md, its chart, and the README's headlines."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

from corestage.bench.suite.places import ROOT
from corestage.bench.suite.report import OURS, RESULTS, Row

_FAINT = 'font-size="12" fill="#586663"'
_BLOCK = re.compile(r"(<!-- results: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


@dataclass(frozen=True)
class Headline:
    work: str
    peer: str
    theirs: str
    ours: str
    speed: float
    by: str
    """Medians or means."""


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Without its empty columns."""
    columns = [column for column in zip(heads, *rows, strict=True) if any(column[1:])]
    head, *body = (f"| {' | '.join(cells)} |\n" for cells in zip(*columns, strict=True))
    return "".join([head, "|---" * len(columns) + "|\n", *body])


def times(speed: float | None) -> str:
    return "" if speed is None else f"{speed:.{1 if speed >= 3 else 2}f}×"


def _by_means(row: Row) -> bool:
    """Whether the medians flatter it."""
    return bool(row.speed and row.mean_speed and row.mean_speed < row.speed)


def _mean(row: Row) -> str:
    bold = "**" if row.headline and _by_means(row) else ""
    return row.mean and f"{row.mean}, {bold}{times(row.mean_speed)}{bold}"


def section(saved: dict[str, Any]) -> str:
    rows = [Row(**row) for row in saved["rows"]]
    alone = all(row.who == OURS for row in rows)
    cells = (
        (
            "" if i and row.work == rows[i - 1].work else row.work,
            "" if alone else row.who,
            row.result,
            f"**{times(row.speed)}**" if row.headline and not _by_means(row) else times(row.speed),
            _mean(row),
            row.note,
        )
        for i, row in enumerate(rows)
    )
    versions = "".join(f"; {name} {number}" for name, number in saved["versions"].items())
    source = f"`{saved['command']}` on {saved['machine']}{versions}."
    return f"{table(('Work', 'Who', 'Result', 'Speed', 'Mean', 'Note'), cells)}\n{source}\n"


def _headline(ours: Row, rows: Sequence[Row]) -> Headline:
    rivals = [row for row in rows if row.work == ours.work]
    if _by_means(ours):
        peer = next(row for row in rivals if row.mean_baseline)
        return Headline(ours.work, peer.who, peer.mean, ours.mean, ours.mean_speed or 0, "means")
    peer = next(row for row in rivals if row.baseline)
    theirs, own = (re.sub(r" \(.*?\)", "", row.result) for row in (peer, ours))
    return Headline(ours.work, peer.who, theirs, own, ours.speed or 0, "medians")


def headlines(results: Iterable[dict[str, Any]]) -> list[Headline]:
    """Each by the lower of its two ratios, the largest first."""
    found = []
    for rows in ([Row(**row) for row in saved["rows"]] for saved in results):
        found += [_headline(row, rows) for row in rows if row.headline]
    return sorted(found, key=lambda headline: -headline.speed)


def runs(results: Mapping[str, dict[str, Any]]) -> str:
    """When each result was taken, and of which commit."""
    names = defaultdict(list)
    for name, saved in results.items():
        names[saved.get("date", "Not recorded"), saved.get("commit", "")].append(f"`{name}`")
    rows = (
        (*run, f"All {len(own)}" if len(own) == len(results) else ", ".join(own))
        for run, own in sorted(names.items())
    )
    return table(("The run began", "Commit", "Benchmarks"), rows)


def chart(bars: Sequence[Headline]) -> str:
    """Bars on a logarithmic scale, which start at the peer's speed."""
    left, pitch, per_doubling = 420, 40, 70
    height = pitch * len(bars) + 44
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 800 {height}" '
        'font-family="system-ui, sans-serif" font-size="14" fill="#17211f">',
        f'<rect width="800" height="{height}" rx="8" fill="#fff"/>',
    ]
    for i, bar in enumerate(bars):
        y, length = 12 + pitch * i, per_doubling * math.log2(bar.speed)
        parts += [
            f'<text x="12" y="{y + 13}">{escape(bar.work)}</text>',
            f'<text x="12" y="{y + 29}" {_FAINT}>beside {escape(bar.peer)}, by {bar.by}</text>',
            f'<rect x="{left + min(length, 0):.0f}" y="{y + 4}" width="{abs(length):.0f}" '
            'height="22" fill="#0a7469"/>',
            f'<text x="{left + max(length, 0) + 6:.0f}" y="{y + 20}">{times(bar.speed)}</text>',
        ]
    parts += [
        f'<path d="M{left} 10V{height - 30}" stroke="#586663"/>',
        f'<text x="{left}" y="{height - 12}" {_FAINT}>'
        "Times as fast as the fastest peer (log scale)</text>",
    ]
    return "\n".join([*parts, "</svg>\n"])


def main() -> None:
    results = {path.stem: json.loads(path.read_text()) for path in sorted(RESULTS.glob("*.json"))}
    bars, blocks = headlines(results.values()), {n: section(s) for n, s in results.items()}
    blocks["runs"] = runs(results)
    blocks["headlines"] = table(
        ("Work", "Fastest peer", OURS, "Speed", "By"),
        ((h.work, f"{h.peer}: {h.theirs}", h.ours, times(h.speed), h.by) for h in bars),
    )
    for page in (ROOT / "docs/benchmarks.md", ROOT / "README.md"):
        page.write_text(_BLOCK.sub(lambda m: m[1] + blocks[m[2]] + m[3], page.read_text()))
    (ROOT / "docs/images/speed.svg").write_text(chart(bars))


if __name__ == "__main__":
    main()
