"""`corestage bench mixed` on a random diffusion model."""

import tempfile
from pathlib import Path

from corestage.bench.suite.measuring import bench
from corestage.bench.suite.report import OURS, Report, reporting
from corestage.bench.turns import ratio, spread
from tests.support.diffusion import make_checkpoint


def mixed(report: Report) -> None:
    with tempfile.TemporaryDirectory() as folder:
        make_checkpoint("klein", model := Path(folder, "klein"), heads=24)
        result = bench("mixed", f"--model={model}")
    loads = {"idle": "idle", "planned": "beside a render", "unplanned": "the same, unplanned"}
    summary = result["summary"]
    for work, key in (
        ("First audio", "first_audio_p90_ms"),
        ("A transcript", "transcription_p90_ms"),
    ):
        notes = {
            f"{OURS}, {loads[n]}": f"{s[key] / summary['idle'][key]:.2f}× idle"
            for n, s in summary.items()
        }
        costs = {f"{OURS}, {loads[name]}": [own[key]] for name, own in summary.items()}
        report.compare(f"{work}, 90th percentile", "ms", costs, notes=notes)
    report.figure(
        "The longest stall beside a render", f"{summary['planned']['longest_stall_ms']:.0f} ms"
    )
    alone, planned = (run["step_s"] for run in result["renders"])
    kept = f"{ratio(alone, planned):.0%} of its speed at ordinary priority"
    report.figure("A render's step, with no speech", f"{spread(planned, 2)} s", kept)
    crowd = result["overload"]
    report.figure(
        "Speech at ten times capacity, for 20 s",
        "{served} served, {refused} refused, {stalled} stalled".format(**crowd),
        "Memory rose from {memory_before_mb:.0f} to {memory_peak_mb:.0f} MB".format(**crowd),
    )


def main() -> None:
    with reporting() as report:
        mixed(report)


if __name__ == "__main__":
    main()
