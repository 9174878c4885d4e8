"""The networks and the searches, against transformers."""

import json
from itertools import pairwise

import numpy as np
import pytest

from corestage_stages import InvalidRequest
from corestage_whisper.alignment import warp
from corestage_whisper.babble import babble
from corestage_whisper.features import log_mel
from corestage_whisper.padding import positions_for
from tests.support.speech import read, recordings
from tests.support.stepping import finish
from tests.support.whisper import TINY, load, random_checkpoint, transcribe, whisper
from tests.support.whisper_reference import (
    CUTS,
    RECORDED,
    SHAPES,
    TOKENS,
    chirp,
    our_tokens,
    outputs,
    rising_noise,
    their_tokens,
)

TOLERANCE = 2e-3


def stepped(model):
    """The logits after each cut, with the tokens read in those pieces."""
    audio = finish(model.encode(rising_noise(), shorten=False))
    own = model.decoder.new_cache(len(TOKENS))
    return np.array([finish(model.feed(audio, own, TOKENS[a:b])) for a, b in pairwise([0, *CUTS])])


@pytest.fixture(scope="module")
def recorded():
    with np.load(RECORDED) as file:
        return dict(file)


@pytest.fixture(scope="module")
def reference():
    from transformers import WhisperForConditionalGeneration

    whisper(TINY, "float32")
    return WhisperForConditionalGeneration.from_pretrained(TINY).eval()


@pytest.mark.slow
def test_the_recorded_outputs_are_those_of_transformers(recorded):
    found = outputs()
    assert found.keys() == recorded.keys()
    for name, array in found.items():
        np.testing.assert_allclose(recorded[name], array, atol=1e-4, err_msg=name)


@pytest.mark.parametrize("bins", [80, 128])
def test_features_equal_the_publishers_however_few_are_computed(bins, recorded):
    clip, expected = chirp(), recorded[f"features-{bins}"]
    np.testing.assert_allclose(log_mel(clip, bins), expected, atol=1e-4)
    short = log_mel(clip, bins, positions_for(clip))
    np.testing.assert_allclose(short, expected[:, : short.shape[1]], atol=1e-4)


@pytest.mark.parametrize("shape", SHAPES)
def test_every_published_shape_gives_the_logits_of_transformers(
    shape, recorded, tmp_path, private_cache
):
    random_checkpoint(tmp_path, **SHAPES[shape])
    expected = recorded[shape]
    np.testing.assert_allclose(stepped(load(tmp_path).model), expected, atol=TOLERANCE)
    # That would fail if a token saw only the positions up to its own, or all but the last few.
    for logits in recorded[f"{shape}-partly-seen"]:
        assert np.abs(logits - expected[0]).max() > 2 * TOLERANCE

    fast = load(tmp_path, "int8")
    assert np.std(stepped(fast.model) - expected) < 0.1 * np.std(expected)
    assert fast.describe().languages == (("en",) if shape == "en" else ("en", "de", "yue"))
    segments = transcribe(fast, babble(), language="", vad=False, fallback=False)
    assert all(0 <= w.start <= w.end <= 2 for s in segments for w in getattr(s, "words", ()))


def test_an_english_model_refuses_to_translate(tmp_path, private_cache):
    random_checkpoint(tmp_path)
    with pytest.raises(InvalidRequest, match="knows only English"):
        transcribe(load(tmp_path), babble(), task="translate")


@pytest.mark.parametrize(
    ("change", "message"),
    [({"decoder_ffn_dim": 512}, "fc1.weight has shape"), ({"d_model": 96}, "must be 64 wide")],
)
def test_a_config_that_does_not_fit_its_weights_says_so(change, message, tmp_path, private_cache):
    random_checkpoint(tmp_path)
    config = tmp_path / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    with pytest.raises(InvalidRequest, match=message):
        load(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("timestamps", [False, True])
def test_greedy_tokens_and_languages_are_those_of_transformers(reference, speech, timestamps):
    english, others = (
        recordings(speech / f"{name}.jsonl") for name in ("manifest", "multilingual")
    )
    for clip in english[::25] + others[::8]:
        language, tokens = our_tokens(TINY, read(clip), language="", timestamps=timestamps)
        assert language == clip["language"]
        assert tokens == their_tokens(reference, read(clip), language, return_timestamps=timestamps)


@pytest.mark.slow
def test_translation_and_prompts_give_the_tokens_of_transformers(reference, speech):
    import torch

    samples = read(recordings(speech / "multilingual.jsonl")[1])
    prompt = "er sagte nichts und dann ging er nach hause"
    ids = [50361, *whisper(TINY, "float32").model.vocabulary.encode(f" {prompt}")]
    for ours, theirs in (
        ({"task": "translate"},) * 2,
        ({"prompt": prompt}, {"prompt_ids": torch.tensor(ids)}),
    ):
        _, tokens = our_tokens(TINY, samples, language="de", timestamps=False, **ours)
        assert tokens == their_tokens(reference, samples, "de", **theirs)
        assert tokens != our_tokens(TINY, samples, language="de", timestamps=False)[1]


@pytest.mark.slow
def test_beam_search_gives_the_tokens_of_transformers(reference, speech):
    improved = 0
    for clip in [c for c in recordings(speech / "manifest.jsonl") if c["seconds"] < 6][:5]:
        _, tokens = our_tokens(TINY, read(clip), timestamps=False, beam_size=3)
        assert tokens == their_tokens(reference, read(clip), "en", num_beams=3, early_stopping=True)
        improved += tokens != our_tokens(TINY, read(clip), timestamps=False)[1]
    assert improved


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 1), (6, 40), (40, 6)])
def test_warping_finds_the_cheapest_path(shape):
    costs = np.random.default_rng(0).normal(size=shape)
    best = {(0, 0): (costs[0, 0], [0])}
    for row, column in list(np.ndindex(shape))[1:]:
        before = [(row, column - 1), (row - 1, column), (row - 1, column - 1)]
        total, starts = min(best[cell] for cell in before if cell in best)
        best[row, column] = total + costs[row, column], [*starts, column][: row + 1]
    assert warp(costs).tolist() == best[shape[0] - 1, shape[1] - 1][1]
