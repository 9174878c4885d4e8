"""Parakeet on small random checkpoints. tests/large has the published one."""

import json
import shutil
from itertools import pairwise

import numpy as np
import pytest

from corestage_parakeet.keywords import Keywords
from corestage_parakeet.search import Token
from corestage_parakeet.segments import sentences, words
from corestage_runtime.recognition.windows import Window
from corestage_stages import InvalidRequest, Word, run_stage
from tests.support.parakeet import (
    finish,
    load,
    our_tokens,
    random_checkpoint,
    sound,
    their_frames,
    their_tokens,
)
from tests.support.speech import RATE, noise, silence
from tests.support.whisper import pieces, request, text_of, transcribe, words_of

OLDER = {"num_mel_bins": 80, "attention_bias": True, "convolution_bias": True, "scale_input": True}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("parakeet")


@pytest.fixture(scope="module")
def theirs(folder):
    return random_checkpoint(folder)


@pytest.fixture(scope="module")
def stage(folder, theirs):
    return load(folder)


def error(frames, expected):
    assert frames.shape == expected.shape
    return np.linalg.norm(frames - expected) / np.linalg.norm(expected)


# One frame; a length that is odd at each halving; two tiles; and a full window.
@pytest.mark.parametrize("seconds", [0.07, 0.975, 2.5, 30])
def test_frames_tokens_and_their_times_equal_transformers(stage, theirs, seconds):
    samples = sound(seconds)
    assert error(finish(stage.model.encode(samples)), their_frames(theirs, samples)) < 1e-4
    assert our_tokens(stage.model, samples) == (expected := their_tokens(theirs, samples))
    assert seconds < 30 or len({token for token, _ in expected}) > 10


def test_a_model_that_would_stay_on_a_frame_is_moved_on(tmp_path):
    random_checkpoint(tmp_path, stays=True)
    frames = [frame for _, frame in our_tokens(load(tmp_path).model, sound(1))]
    assert np.bincount(frames).max() == 10


def test_a_model_with_biases_and_80_bins_equals_transformers(tmp_path):
    theirs, samples = random_checkpoint(tmp_path, **OLDER), sound(3)
    frames = finish(load(tmp_path).model.encode(samples))
    assert error(frames, their_frames(theirs, samples)) < 1e-4


@pytest.mark.parametrize(("precision", "most"), [("int8", 0.08), ("int4", 0.4)])
def test_rounded_weights_stay_close(folder, theirs, precision, most):
    samples = sound(3)
    frames = finish(load(folder, precision).model.encode(samples))
    assert 1e-3 < error(frames, their_frames(theirs, samples)) < most


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_batching_changes_nothing(folder, theirs, precision):
    stage = load(folder, precision)
    samples = np.concatenate([x for n in (1, 2, 0.7, 3, 1.5) for x in (sound(n), silence(3))])
    alone = transcribe(stage, samples, vad=False, batch_size=1)
    assert len(words_of(alone)) > 10
    assert transcribe(stage, samples, vad=False, batch_size=4) == alone


@pytest.mark.parametrize("live", [False, True])
def test_a_long_recording_has_words_in_order_to_its_end(stage, live):
    found = transcribe(stage, sound(40), vad=False, live=live)
    times = [time for word in words_of(found) for time in (word.start, word.end)]
    assert times == sorted(times)
    assert 38 < times[-1] <= 40.04
    assert text_of(found) == " ".join(word.text for word in words_of(found))
    assert all(0 < word.confidence <= 1 for word in words_of(found))
    assert "<" not in text_of(found)


@pytest.mark.parametrize("samples", [0, 1, 319, 320, 600])
def test_a_moment_of_audio_is_no_error(stage, samples):
    found = transcribe(stage, noise(1, 0.1)[:samples], vad=False)
    assert all(0 <= word.start <= word.end <= 0.07 for word in words_of(found))


def test_segments_carry_the_language_asked_for_and_words_unless_declined(stage):
    found = transcribe(stage, sound(2), vad=False, language="de-AT", word_timestamps=False)
    assert {(segment.language, segment.words) for segment in found} == {("de", ())}
    with pytest.raises(InvalidRequest, match="language 'ja'"):
        list(run_stage(stage, pieces(sound(1)), request("ja")))


def terms(stage, **options):
    found = Keywords.of(request(**options), stage.model.vocabulary).terms
    return {term.strip().lower() for term in found}


@pytest.mark.parametrize("listed", ["ab,c d", "\ufeff ab ,\r\n\r\n c  d,", "ab\nc\xa0d"])
def test_keywords_are_read_as_people_type_them(stage, listed):
    assert terms(stage, keywords=listed) == {"ab", "c d"}


def test_a_prompt_gives_only_its_uncommon_words(stage):
    assert terms(stage, prompt="we run kubernetes, on an iPad.") == {"kubernetes", "ipad"}
    assert terms(stage, prompt="jira, helm, a, we use them") == {"jira", "helm"}


def test_a_keyword_is_written_whole_or_leaves_no_trace(stage):
    def heard(**options):
        return transcribe(stage, sound(5), vad=False, **options)

    assert "quiz" not in text_of(plain := heard())
    assert "quiz" in text_of(heard(keywords="quiz", boost=4))
    assert heard(keywords="quiz", boost=0) == plain
    assert heard(keywords="quiz!", boost=4) == plain  # the model has no token for its end


@pytest.mark.parametrize("options", [{"keywords": "a" * 101}, {"prompt": "a " * 10_001}])
def test_overlong_keywords_are_refused(stage, options):
    with pytest.raises(InvalidRequest, match="characters at most"):
        transcribe(stage, sound(1), **options)


def test_a_word_ends_before_its_punctuation_and_within_the_window():
    said = [(" ", 1, 1), ("4", 2, 1), ("2", 3, 2), (".", 9, 1), ("", 10, 1), (" Go", 11, 4)]
    tokens = [Token(0, *token, probability=0.1 if token[0] == "." else 0.5) for token in said]
    found = words(tokens, Window(10 * RATE, silence(1), np.ones(31)))
    assert found == [Word("42.", 10.08, 10.4, 0.5), Word("Go", 10.88, 11, 0.5)]


def test_segments_end_with_sentences_and_at_pauses():
    text = ["Ask", "Dr.", "J.", "Lee.", "Why?", "No", "etc.", "and", "so"]
    starts = [0, 1, 2, 3, 4, 5, 6, 7, 10]
    found = sentences([Word(word, at, at + 1, 1) for word, at in zip(text, starts, strict=True)])
    assert [len(sentence) for sentence in found] == [4, 1, 3, 1]
    assert all(a[-1].end <= b[0].start for a, b in pairwise(found))


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"model_type": "parakeet_ctc"}, "only Parakeet's TDT models"),
        ({"durations": [0, 1]}, "joint.head.weight has shape"),
        ({"blank_token_id": 999}, "blank"),
        ({"encoder_config": {"subsampling_factor": 4}}, "subsampling_factor must be 8"),
        ({"encoder_config": {"num_hidden_layers": 3}}, "no float tensor encoder.layers.2"),
    ],
)
def test_a_config_that_does_not_fit_is_refused(folder, theirs, tmp_path, change, problem):
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    config = json.loads((folder / "config.json").read_text())
    encoder = config["encoder_config"] | change.get("encoder_config", {})
    (tmp_path / "config.json").write_text(json.dumps(config | change | {"encoder_config": encoder}))
    with pytest.raises(InvalidRequest, match=problem):
        load(tmp_path)
