"""Write the saved results into docs/benchmarks.md, its chart, and the README's headlines."""

import json
import math
import re
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path
from typing import Any

from corestage.bench.suite.report import OURS, RESULTS, Row

ROOT = Path(__file__).parents[4]
_FAINT = 'font-size="12" fill="#586663"'
_BLOCK = re.compile(r"(<!-- results: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Without its empty columns."""
    columns = [column for column in zip(heads, *rows, strict=True) if any(column[1:])]
    head, *body = (f"| {' | '.join(cells)} |\n" for cells in zip(*columns, strict=True))
    return "".join([head, "|---" * len(columns) + "|\n", *body])


def times(speed: float | None) -> str:
    return "" if speed is None else f"{speed:.{1 if speed >= 3 else 2}f}×"


def section(saved: dict[str, Any]) -> str:
    rows = [Row(**row) for row in saved["rows"]]
    alone = all(row.who == OURS for row in rows)
    cells = (
        (
            "" if i and row.work == rows[i - 1].work else row.work,
            "" if alone else row.who,
            row.result,
            f"**{times(row.speed)}**" if row.headline else times(row.speed),
            row.note,
        )
        for i, row in enumerate(rows)
    )
    versions = "".join(f"; {name} {number}" for name, number in saved["versions"].items())
    source = f"`{saved['command']}` on {saved['machine']}{versions}."
    return f"{table(('Work', 'Who', 'Result', 'Speed', 'Note'), cells)}\n{source}\n"


def headlines(results: Iterable[dict[str, Any]]) -> list[tuple[Row, Row]]:
    """Each with its peer, the largest ratio first."""
    pairs = []
    for rows in ([Row(**row) for row in saved["rows"]] for saved in results):
        peers = {row.work: row for row in rows if row.baseline}
        pairs += [(row, peers[row.work]) for row in rows if row.headline]
    return sorted(pairs, key=lambda pair: -(pair[0].speed or 0))


def chart(pairs: Sequence[tuple[Row, Row]]) -> str:
    """Bars on a logarithmic scale, which start at the peer's speed."""
    left, pitch, per_doubling = 420, 40, 70
    height = pitch * len(pairs) + 44
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 800 {height}" '
        'font-family="system-ui, sans-serif" font-size="14" fill="#17211f">',
        f'<rect width="800" height="{height}" rx="8" fill="#fff"/>',
    ]
    for i, (ours, peer) in enumerate(pairs):
        y, length = 12 + pitch * i, per_doubling * math.log2(ours.speed or 1)
        parts += [
            f'<text x="12" y="{y + 13}">{escape(ours.work)}</text>',
            f'<text x="12" y="{y + 29}" {_FAINT}>beside {escape(peer.who)}</text>',
            f'<rect x="{left + min(length, 0):.0f}" y="{y + 4}" width="{abs(length):.0f}" '
            'height="22" fill="#0a7469"/>',
            f'<text x="{left + max(length, 0) + 6:.0f}" y="{y + 20}">{times(ours.speed)}</text>',
        ]
    parts += [
        f'<path d="M{left} 10V{height - 30}" stroke="#586663"/>',
        f'<text x="{left}" y="{height - 12}" {_FAINT}>'
        "Times as fast as the fastest peer (log scale)</text>",
    ]
    return "\n".join([*parts, "</svg>\n"])


def main() -> None:
    results = {path.stem: json.loads(path.read_text()) for path in sorted(RESULTS.glob("*.json"))}
    pairs, blocks = headlines(results.values()), {n: section(s) for n, s in results.items()}

    def median(row: Row) -> str:
        return re.sub(r" \(.*?\)", "", row.result)

    blocks["headlines"] = table(
        ("Work", "Fastest peer", OURS, "Speed"),
        ((o.work, f"{p.who}: {median(p)}", median(o), times(o.speed)) for o, p in pairs),
    )
    for page in (ROOT / "docs/benchmarks.md", ROOT / "README.md"):
        page.write_text(_BLOCK.sub(lambda m: m[1] + blocks[m[2]] + m[3], page.read_text()))
    (ROOT / "docs/images/speed.svg").write_text(chart(pairs))


if __name__ == "__main__":
    main()
