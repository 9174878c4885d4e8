"""The suite's runner, its rules for peers, and the page that it writes."""

import json
import sys
from dataclasses import asdict
from types import SimpleNamespace

import pytest

from corestage.bench import turns
from corestage.bench.suite import needs, page, transcribers
from corestage.bench.suite.__main__ import run
from corestage.bench.suite.report import OURS, RESULTS, RUN_VARIABLE, Report
from tests.support.speech import VARIABLE


def saved(report, **more):
    rows = list(map(asdict, report.rows))
    return {"command": "c", "machine": "m", "versions": {}, "rows": rows, **more}


@pytest.mark.parametrize(
    ("ours", "expected", "bold"),
    [
        ([1, 1, 10], ("even", "12 ms", "4 ms", 3, "means"), "| 10.0× | 4 ms, **3.0×** |"),
        ([1, 10, 10], ("uneven", "10 ms", "10 ms", 1, "medians"), "| **1.00×** | 7 ms, 1.71× |"),
    ],
)
def test_a_headline_takes_the_lower_ratio_and_that_ratios_fastest_peer(ours, expected, bold):
    costs = {"uneven": [10, 10, 40], "even": [12, 12, 12], OURS: ours}
    (report := Report()).compare("Work", "ms", costs, headline=OURS)
    found = page.headlines([saved(report)])
    assert found == [page.Headline("Work", *expected)]
    assert f"beside {expected[0]}, by {expected[-1]}" in page.chart(found)
    assert bold in page.section(saved(report))


def test_results_without_means_or_dates_still_render():
    peer = {"work": "W", "who": "peer", "result": "8 (7-9) s", "speed": 1, "baseline": True}
    ours = {"work": "W", "who": OURS, "result": "2 (1-3) s", "speed": 4, "headline": True}
    old = saved(Report()) | {"rows": [peer, ours]}
    assert page.headlines([old]) == [page.Headline("W", "peer", "8 s", "2 s", 4, "medians")]
    assert "|  | Corestage | 2 (1-3) s | **4.0×** |\n" in page.section(old)
    new = saved(Report(), date="today", commit="abc")
    assert "| Not recorded |  | `a` |\n| today | abc | `b` |" in page.runs({"a": old, "b": new})
    assert "| today | abc | All 2 |" in page.runs({"a": new, "b": new})


def test_the_runner_knows_every_benchmark_on_the_page():
    assert set(needs.BENCHMARKS) == {path.stem for path in RESULTS.glob("*.json")}
    for name in needs.BENCHMARKS:
        assert page.section(json.loads((RESULTS / f"{name}.json").read_text()))


def test_what_is_missing_is_said_once_with_those_who_need_it(monkeypatch, tmp_path):
    monkeypatch.setenv(VARIABLE, str(tmp_path))
    (problem,) = needs.missing(["live", "vae", "kept_padding"])
    assert problem.startswith(f"Set {VARIABLE} ") and problem.endswith("(live, kept_padding)")


def test_the_runner_carries_on_after_a_failure_and_shows_only_its_log(tmp_path, capfd):
    programs = {"bad": "exit('no luck')", "good": f"import os; print(os.environ['{RUN_VARIABLE}'])"}
    commands = {name: [sys.executable, "-c", text] for name, text in programs.items()}
    assert run(commands, tmp_path) == ["bad"]
    assert (tmp_path / "good.log").read_text().endswith(" UTC\n")
    shown = capfd.readouterr().out
    assert "no luck" in shown and "UTC" not in shown and shown.count("minutes") == 3


@pytest.mark.parametrize(
    ("heard", "baseline"), [("one two", "quick, short window"), ("one too", "full")]
)
def test_a_short_window_is_the_baseline_only_if_it_hears_well(monkeypatch, heard, baseline):
    clock = SimpleNamespace(now=0, perf_counter=lambda: clock.now)
    monkeypatch.setattr(transcribers, "time", clock)
    monkeypatch.setattr(turns, "_SETTLE_SECONDS", 0)

    def taking(seconds, text="one two"):
        def transcribe(_):
            clock.now += seconds
            return [text]

        return transcribe

    peers = {"full": taking(10), "slow": taking(16), "quick, short window": taking(2, heard)}
    report, clips = Report(), [{"text": "one two"}] * 12
    assert transcribers.compare(report, "W", peers | {OURS: taking(1)}, clips) == {"slow"}
    rows = {row.who: row for row in report.rows}
    assert [who for who, row in rows.items() if row.baseline or row.mean_baseline] == [baseline]
    assert rows["slow"].note == "0.00% word errors; stopped after 2 of 12"
    assert ("too many" in rows["quick, short window"].note) == (baseline == "full")


def test_the_toys_clock_reaches_the_client_with_each_chunk(toys):
    chunks = toys.client.speak("tick", options={"clock": "true", "repeat": "3", "pause": "0.001"})
    assert len({chunk.span.start for chunk in chunks}) == 3
