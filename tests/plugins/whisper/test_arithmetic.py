"""The networks and the searches, against transformers."""

import json
from itertools import pairwise

import numpy as np
import pytest
import torch
from transformers import WhisperFeatureExtractor, WhisperForConditionalGeneration
from transformers.modeling_outputs import BaseModelOutput

from corestage_stages import InvalidRequest, StageSpec
from corestage_whisper.alignment import warp
from corestage_whisper.features import POSITIONS, log_mel
from corestage_whisper.listener import Listener
from corestage_whisper.options import Options
from corestage_whisper.padding import babble, positions_for
from corestage_whisper.stage import WhisperStage
from corestage_whisper.windows import Window
from tests.support.speech import RATE, noise, read, recordings
from tests.support.stepping import finish
from tests.support.whisper import TINY, random_checkpoint, request, transcribe, whisper

MULTILINGUAL = {"is_multilingual": True}
SHAPES = {
    "large-v3": {"num_mel_bins": 128, "half": True, "generation": MULTILINGUAL},
    "turbo": {
        "num_mel_bins": 128,
        "encoder_layers": 7,
        "decoder_layers": 4,
        "generation": MULTILINGUAL | {"alignment_heads": [[2, 0], [3, 1]]},
    },
    "distil": {"encoder_layers": 3, "generation": MULTILINGUAL | {"alignment_heads": [[25, 6]]}},
    "en": {"decoder_layers": 7, "tie_word_embeddings": False},
}
TOLERANCE = 2e-3


def features(samples, bins=80):
    extractor = WhisperFeatureExtractor(feature_size=bins)
    return extractor(samples, sampling_rate=RATE, return_tensors="pt").input_features


def load(folder, precision="float32"):
    return WhisperStage(
        StageSpec(model=str(folder), precision=precision, threads=2, shares_cores=True)
    )


def stepped(model, samples, tokens, cuts):
    """The logits after each cut, with the tokens read in those pieces."""
    audio, own = finish(model.encode(samples, POSITIONS)), model.decoder.new_cache(len(tokens))
    return np.array([finish(model.feed(audio, own, tokens[a:b])) for a, b in pairwise([0, *cuts])])


@pytest.fixture(scope="module")
def reference():
    whisper(TINY, "float32")
    return WhisperForConditionalGeneration.from_pretrained(TINY).eval()


@pytest.mark.parametrize("bins", [80, 128])
def test_features_equal_the_publishers_however_few_are_computed(bins):
    clip = babble()
    expected = features(clip, bins)[0].numpy()
    np.testing.assert_allclose(log_mel(clip, bins), expected, atol=1e-4)
    short = log_mel(clip, bins, positions_for(clip))
    np.testing.assert_allclose(short, expected[:, : short.shape[1]], atol=1e-4)


@pytest.mark.parametrize("shape", SHAPES)
@torch.no_grad()
def test_every_published_shape_gives_the_logits_of_transformers(shape, tmp_path, private_cache):
    theirs = random_checkpoint(tmp_path, **SHAPES[shape])
    samples = noise(30, 0.1) * np.linspace(0, 1, 30 * RATE, dtype=np.float32)
    tokens, cuts = list(range(100, 240)), [1, 4, 5, 130, 131, 140]
    states = theirs.model.encoder(features(samples, theirs.config.num_mel_bins)).last_hidden_state

    def logits(states, tokens):
        given = {"encoder_outputs": BaseModelOutput(states), "use_cache": False}
        return theirs(**given, decoder_input_ids=torch.tensor([tokens])).logits[0].numpy()

    expected = logits(states, tokens)[np.array(cuts) - 1]
    ours = stepped(load(tmp_path).model, samples, tokens, cuts)
    np.testing.assert_allclose(ours, expected, atol=TOLERANCE)
    # That would fail if a token saw only the positions up to its own, or all but the last few.
    for seen in (1, 140, 1472):
        assert np.abs(logits(states[:, :seen], tokens[:1]) - expected[0]).max() > 2 * TOLERANCE

    fast = load(tmp_path, "int8")
    assert np.std(stepped(fast.model, samples, tokens, cuts) - expected) < 0.1 * np.std(expected)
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


def our_tokens(samples, **choices):
    model = whisper(TINY, "float32").model
    exact = request(kept_padding=False, fallback=False, **choices)
    listener = Listener(model, Options.of(exact, model.vocabulary))
    heard = finish(listener.hear(Window(0, samples, np.ones(0, bool))))
    return heard.language, list(heard.hypothesis.tokens)


def their_tokens(reference, samples, language, **how):
    """What follows the opening, from one pass over the window."""
    how = {"task": "transcribe", "force_unique_generate_call": True} | how
    tokens = reference.generate(features(samples), language=language, **how)[0].tolist()
    opening = max(i for i, token in enumerate(tokens) if 50257 < token <= 50363)
    return [token for token in tokens[opening + 1 :] if token != 50257]


@pytest.mark.parametrize("timestamps", [False, True])
def test_greedy_tokens_and_languages_are_those_of_transformers(reference, speech, timestamps):
    english, others = (
        recordings(speech / f"{name}.jsonl") for name in ("manifest", "multilingual")
    )
    for clip in english[::25] + others[::8]:
        language, tokens = our_tokens(read(clip), language="", timestamps=timestamps)
        assert language == clip["language"]
        assert tokens == their_tokens(reference, read(clip), language, return_timestamps=timestamps)


def test_translation_and_prompts_give_the_tokens_of_transformers(reference, speech):
    samples = read(recordings(speech / "multilingual.jsonl")[1])
    prompt = "er sagte nichts und dann ging er nach hause"
    ids = [50361, *whisper(TINY, "float32").model.vocabulary.encode(f" {prompt}")]
    for ours, theirs in (
        ({"task": "translate"},) * 2,
        ({"prompt": prompt}, {"prompt_ids": torch.tensor(ids)}),
    ):
        _, tokens = our_tokens(samples, language="de", timestamps=False, **ours)
        assert tokens == their_tokens(reference, samples, "de", **theirs)
        assert tokens != our_tokens(samples, language="de", timestamps=False)[1]


def test_beam_search_gives_the_tokens_of_transformers(reference, speech):
    improved = 0
    for clip in [c for c in recordings(speech / "manifest.jsonl") if c["seconds"] < 6][:5]:
        _, tokens = our_tokens(read(clip), timestamps=False, beam_size=3)
        assert tokens == their_tokens(reference, read(clip), "en", num_beams=3, early_stopping=True)
        improved += tokens != our_tokens(read(clip), timestamps=False)[1]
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
