"""The kept padding does not change what is heard."""

import json
import sys
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest

from corestage.bench.words import words
from corestage_runtime.native import LIBRARY
from corestage_runtime.weights.cache import cache_folder, checksum
from corestage_whisper import calibration, listener
from corestage_whisper.babble import babble
from corestage_whisper.clustering import squared_distances, ward
from corestage_whisper.encoder import Encoder
from corestage_whisper.features import POSITIONS
from corestage_whisper.language import detect
from corestage_whisper.model import Whisper
from corestage_whisper.padding import FEWEST, full_window, positions_for
from corestage_whisper.search import Search
from tests.support.speech import RATE, noise, read, recordings
from tests.support.stepping import finish
from tests.support.whisper import (
    BASE,
    SMALL,
    TINY,
    TURBO,
    load,
    random_checkpoint,
    text_of,
    transcribe,
    whisper,
)

VARIATIONS = {
    "as it is": lambda samples: samples,
    "quiet": lambda samples: samples * np.float32(0.05),
    "noisy": lambda samples: samples + noise(len(samples) / RATE, 0.002),
    "cut": lambda samples: samples[40:],
}


@pytest.fixture(scope="module")
def jfk(speech):
    return read({"audio": speech / "classic/jfk.flac"})


@pytest.fixture
def shortened(monkeypatch):
    """Whether each window that the test encodes is shortened."""
    found, encode = [], Encoder.encode

    def watched(encoder, samples, layout):
        found.append(layout.leading < POSITIONS)
        return encode(encoder, samples, layout)

    whisper(TINY)  # a first load encodes too
    monkeypatch.setattr(Encoder, "encode", watched)
    return found


@pytest.mark.parametrize("variation", VARIATIONS)
@pytest.mark.parametrize("name", ["gate", "two-clauses"])
def test_hard_clips_are_heard_as_with_the_full_window(speech, name, variation):
    samples = VARIATIONS[variation](read({"audio": speech / f"hard/{name}.flac"}))
    ours, full = (transcribe(whisper(), samples, kept_padding=kept) for kept in (True, False))
    assert words(text_of(ours)) == words(text_of(full)) != ""


@pytest.mark.slow
@pytest.mark.parametrize("model", [TINY, BASE, SMALL, TURBO])
def test_every_size_finds_the_language_from_the_shortened_window(speech, model):
    clips = sorted(recordings(speech / "multilingual.jsonl"), key=lambda clip: -clip["seconds"])
    stage = whisper.__wrapped__(model)  # too large to keep
    assert stage.model.padding
    for clip in {clip["language"]: clip for clip in clips}.values():
        for variation in ("as it is", "quiet"):
            audio = finish(stage.model.encode(VARIATIONS[variation](read(clip)), shorten=True))
            vocabulary, cache = stage.model.vocabulary, stage.model.decoder.new_cache(1)
            logits = finish(stage.model.feed(audio, cache, [vocabulary.start]))
            scores = {code: logits[token] for code, token in vocabulary.language_ids.items()}
            assert max(scores, key=scores.get) == clip["language"]


@pytest.mark.parametrize("gain", [1, 0.01])
def test_the_decoder_predicts_as_from_the_full_window_at_any_level(jfk, gain):
    model, samples = whisper(TINY).model, jfk[: 4 * RATE] * np.float32(gain)
    layout = model.padding.layout(positions_for(samples))
    full = model.predict(samples, full_window())
    assert calibration.divergence(full, model.predict(samples, layout)) < 0.015
    assert calibration.divergence(full, model.predict(samples, replace(layout, bias=None))) > 0.015


@pytest.mark.parametrize("leading", [FEWEST, 700, POSITIONS - 1, POSITIONS])
def test_every_position_is_computed_or_stood_for_once(leading):
    layout = whisper(TINY).model.padding.layout(leading)
    assert np.exp(layout.bias).sum() == pytest.approx(POSITIONS)
    assert len(set(layout.positions)) == len(layout.positions) <= leading + 128


def test_landmarks_start_as_they_do_in_the_full_window():
    model, sound = whisper(TINY).model, babble(1, peak=0.01)
    layout = replace(full_window(), leading=FEWEST)
    expected = model.encoder.embed(sound, full_window())
    np.testing.assert_allclose(model.encoder.embed(sound, layout), expected, atol=1e-4)


def test_a_model_takes_more_landmarks_until_its_check_passes(monkeypatch):
    model = whisper(TINY).model
    monkeypatch.setattr(calibration, "_CLUSTER_COUNTS", (4, 128, 256))
    assert len(set(calibration.calibrate(model.encoder, model.predict).clusters)) == 128


def test_a_model_whose_check_fails_gets_the_full_window(tmp_path, monkeypatch, caplog, shortened):
    monkeypatch.setattr(calibration, "_CLUSTER_COUNTS", (4,))
    monkeypatch.setenv("CORESTAGE_CACHE", str(tmp_path))
    load(TINY, "int8")
    assert "needs all of its padding" in caplog.text
    shortened.clear()
    transcribe(load(TINY, "int8"), babble(0.2), vad=False, fallback=False)  # from the cache
    assert shortened == [False]


def test_the_cache_key_covers_the_c_core_and_all_code_that_runs(tmp_path, monkeypatch):
    ran, calibrate = set(), Whisper._calibrate

    def watched(model):
        sys.setprofile(lambda frame, *_: ran.add(frame.f_code.co_filename))
        try:
            return calibrate(model)
        finally:
            sys.setprofile(None)

    monkeypatch.setattr(Whisper, "_calibrate", watched)
    monkeypatch.setenv("CORESTAGE_CACHE", str(tmp_path / "cache"))
    random_checkpoint(tmp_path)
    load(tmp_path, "int8")
    (manifest,) = cache_folder().glob("whisper-padding-*/manifest.json")
    stamp = json.loads(manifest.read_text())["stamp"]
    ours = [Path(name) for name in ran if "/corestage_" in name]
    assert "program.py" in {path.name for path in ours}
    assert [path for path in [*ours, LIBRARY] if checksum(path) not in stamp] == []


def detecting(monkeypatch, lead):
    """A shortened window is taken for German, by so many nats."""

    def misled(model, audio, *rest):
        return ("de", lead) if audio.shortened else detect(model, audio, *rest)

    monkeypatch.setattr(listener, "detect", misled)


def changing(monkeypatch, change):
    """What is read from a shortened window goes through `change`."""
    run = Search.run

    def changed(search, audio, *rest):
        found = yield from run(search, audio, *rest)
        return change(found) if audio.shortened else found

    monkeypatch.setattr(Search, "run", changed)


def test_the_full_window_decides_between_close_languages(jfk, monkeypatch, shortened):
    detecting(monkeypatch, lead=0.1)
    segments = transcribe(whisper(TINY), jfk[: 3 * RATE], language="", fallback=False)
    assert ({segment.language for segment in segments}, shortened) == ({"en"}, [True, False])


def test_a_second_try_finds_the_language_again(jfk, monkeypatch, shortened):
    detecting(monkeypatch, lead=9)
    changing(monkeypatch, lambda found: replace(found, scores=(-3,) * len(found.scores)))
    segments = transcribe(whisper(TINY), jfk[: 3 * RATE], language="")
    assert ({segment.language for segment in segments}, shortened) == ({"en"}, [True, False])


@pytest.mark.parametrize(
    ("seconds", "near_tie", "fallback", "expected"),
    [
        (3, True, True, [True, False]),
        (3, False, True, [True]),
        (3, True, False, [True]),
        (11, True, True, [True]),
    ],
)
def test_the_full_window_decides_a_near_tie_among_few_words(
    jfk, monkeypatch, shortened, seconds, near_tie, fallback, expected
):
    changing(monkeypatch, lambda found: replace(found, near_tie=near_tie))
    segments = transcribe(whisper(TINY), jfk[: seconds * RATE], fallback=fallback)
    assert "my fellow" in text_of(segments)
    assert shortened == expected


@pytest.mark.parametrize("count", [1, 7, 40])
def test_clustering_always_merges_the_pair_that_adds_least_variance(count):
    points = np.random.default_rng(0).normal(size=(40, 3))

    def cost(pair):
        a, b = (points[members] for members in pair)
        return np.square(a.mean(axis=0) - b.mean(axis=0)).sum() / (1 / len(a) + 1 / len(b))

    expected = [[i] for i in range(len(points))]
    while len(expected) > count:
        a, b = min(combinations(expected, 2), key=cost)
        expected = [*(members for members in expected if members not in (a, b)), sorted(a + b)]
    clusters = ward(squared_distances(points), count)
    assert sorted(np.flatnonzero(clusters == i).tolist() for i in range(count)) == sorted(expected)
