import json

import pytest

from corestage.bench.speech import FIGURES, figures
from corestage.deployment.config import load_config
from tests.support.servers import corestage

pytestmark = pytest.mark.usefixtures("private_cache")


def test_playback_starts_when_it_can_never_run_dry():
    chunks = [{"t_ms": t, "samples": n} for t, n in ((100, 80), (600, 400), (700, 520))]
    assert figures(chunks, rate=1000) == {
        "ttfa_ms": 100,
        "playback_start_ms": 520,
        "stall_at_ttfa_ms": 420,
        "rtf_streamed": 600 / 920,
        "rtf_total": 0.7,
    }
    assert figures(chunks[:1], rate=1000)["rtf_streamed"] is None


def test_tts_writes_twelve_requests_in_the_shared_layout(qwen, tmp_path):
    flags = ["--model", qwen("0.6B-CustomVoice"), "-O", "max_frames=2", "--tag", "../a b"]
    flags += ["-O", "chunks=1", "-O", "volume=raw"]
    assert corestage("bench", "tts", *flags, "--output-dir", tmp_path).returncode == 0
    (path,) = tmp_path.glob("stream_latency/0.6B-CustomVoice/default/*Z_a_b.json")
    result = json.loads(path.read_text())
    assert result["schema"] == 1
    assert result["meta"].keys() >= {"model", "deploy_config", "git_sha", "hardware"}
    assert all(
        0 < phase["end_s"] < result["init"]["init_s"] for phase in result["init"]["init_timeline"]
    )
    assert result["resources"]["peak_rss_bytes"] > 100e6
    assert [[c["samples"] for c in r["chunks"]] for r in result["requests"]] == [[1920, 1920]] * 12
    for figure in FIGURES:
        assert result["summary"][figure].keys() == {"p50", "p90", "max"}
        assert result["summary"][figure]["max"] == max(r[figure] for r in result["requests"])


def test_init_profiles_each_configuration(qwen, tmp_path):
    models = [f"--model={qwen(variant)}" for variant in ("0.6B-CustomVoice", "0.6B-Base")]
    assert corestage("bench", "init", *models, "--runs=1", "--output-dir", tmp_path).returncode == 0
    (path,) = tmp_path.glob("init_profile/*/summary.json")
    first, _ = json.loads(path.read_text())["configurations"]
    assert [p["phase"] for p in first["runs"][0]["init_timeline"]] == [
        "start",
        "load",
        "warm_up",
    ] * 2


@pytest.mark.slow  # it starts a stack for each variant
def test_sweep_writes_its_best_variant_as_a_config(qwen, tmp_path):
    flags = ["--model", qwen("0.6B-CustomVoice"), "-O", "max_frames=3", "--output-dir", tmp_path]
    flags += [
        "--kernels=portable",
        "--chunks=1",
        "--chunks=3",
        "--write-config",
        tmp_path / "best.toml",
    ]
    assert corestage("bench", "sweep", *flags).returncode == 0
    (path,) = tmp_path.glob("sweep/*.json")
    variants = json.loads(path.read_text())["variants"]
    assert {variant["chunks"] for variant in variants} == {"1", "3"}
    best = min(variants, key=lambda variant: variant["summary"]["playback_start_ms"]["p50"])
    talker, _ = load_config(tmp_path / "best.toml").stages.values()
    assert (talker.options, talker.settings) == (
        {"chunks": best["chunks"]},
        {"kernels": "portable"},
    )
    assert bool(talker.cpus) == bool(best["split"])


@pytest.mark.slow  # it loads three models
def test_the_round_trip_fails_a_model_that_says_nothing_like_the_text(qwen, tmp_path):
    (tmp_path / "prompts.txt").write_text("The kettle is on.")
    flags = [
        "--model",
        qwen("0.6B-CustomVoice"),
        "-O",
        "max_frames=4",
        "--prompts",
        tmp_path / "prompts.txt",
    ]
    result = corestage("bench", "roundtrip", *flags)
    assert result.returncode == 1
    assert result.stderr.endswith("error: word errors are above 10%\n")
