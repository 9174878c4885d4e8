import numpy as np
import pytest
import soundfile
import soxr
import torch
from transformers import WhisperFeatureExtractor, WhisperForConditionalGeneration

import corestage_whisper
from corestage.bench.words import word_errors
from corestage_stages import Audio, InvalidRequest, Request, StageSpec, run_stage
from corestage_whisper.features import POSITIONS, log_mel
from corestage_whisper.greedy import Greedy, Hypothesis
from corestage_whisper.model import Whisper
from corestage_whisper.padding import babble, positions_for
from corestage_whisper.stage import WhisperStage
from tests.support.speech import recordings

MODEL = "openai/whisper-base"


def spec(precision):
    corestage_whisper.corestage_pull(MODEL)
    return StageSpec(model=MODEL, precision=precision, threads=2)


@pytest.fixture(scope="module")
def exact():
    return Whisper(spec("float32"))


@pytest.fixture(scope="module")
def reference(exact):
    return WhisperForConditionalGeneration.from_pretrained(MODEL).eval()


@pytest.fixture(scope="module")
def stage():
    return WhisperStage(spec("int8"))


def read(clip):
    samples, rate = soundfile.read(clip["audio"], dtype="float32")
    return soxr.resample(samples, rate, 16_000)


def features(samples, bins=80):
    extractor = WhisperFeatureExtractor(feature_size=bins)
    return extractor(samples, sampling_rate=16_000, return_tensors="pt").input_features


def transcribe(stage, samples, **request):
    return list(run_stage(stage, [Audio(samples, 16_000)], Request(**request)))


def text_of(segments):
    return " ".join(segment.text for segment in segments)


@pytest.mark.parametrize("bins", [80, 128])
def test_features_equal_the_publishers_however_few_are_computed(bins):
    clip = babble()
    expected = features(clip, bins)[0].numpy()
    np.testing.assert_allclose(log_mel(clip, bins), expected, atol=1e-4)
    short = log_mel(clip, bins, positions_for(clip))
    np.testing.assert_allclose(short, expected[:, : short.shape[1]], atol=1e-4)


def test_cached_steps_give_the_logits_of_transformers(exact, reference):
    tokens = [50258, 50259, 50359, 50363, 440, 39088, 307]
    with torch.no_grad():
        expected = reference(features(babble()), decoder_input_ids=torch.tensor([tokens])).logits[0]
    decoding = exact.encode(babble(), POSITIONS)
    for start, end in ((0, 1), (1, 4), (4, 5), (5, 7)):
        logits = exact.advance(decoding, tokens[start:end])
        np.testing.assert_allclose(logits, expected[end - 1], atol=2e-3)


def test_float32_on_the_full_window_gives_the_tokens_of_transformers(exact, reference, speech):
    clips = (
        recordings(speech / "manifest.jsonl")[::12] + recordings(speech / "multilingual.jsonl")[::8]
    )
    for clip in clips:
        samples, result = read(clip), Hypothesis()
        list(Greedy(exact).decode(exact.encode(samples, POSITIONS), result))
        assert result.language == clip["language"]
        expected = reference.generate(
            features(samples), language=result.language, task="transcribe"
        )
        assert result.tokens == [token for token in expected[0].tolist() if token < 50257]


def test_the_default_path_is_within_a_point_of_the_exact_one(stage, speech):
    clips = [clip for clip in recordings(speech / "manifest.jsonl") if clip["seconds"] < 10]
    exact_stage, whole = WhisperStage(spec("float32")), {"kept_padding": "false"}
    fast = [text_of(transcribe(stage, read(clip), language="en")) for clip in clips]
    slow = [
        text_of(transcribe(exact_stage, read(clip), language="en", options=whole)) for clip in clips
    ]
    truth = [clip["text"] for clip in clips]
    assert word_errors(truth, fast) <= word_errors(truth, slow) + 1


def test_the_full_window_is_encoded_only_on_request_or_in_doubt(stage, speech, monkeypatch):
    samples, encoded, encode = read(recordings(speech / "manifest.jsonl")[2]), [], Whisper.encode
    monkeypatch.setattr(Whisper, "encode", lambda *a: encoded.append(a[2]) or encode(*a))
    transcribe(stage, samples)
    transcribe(stage, samples, options={"kept_padding": "false"})
    monkeypatch.setattr(Hypothesis, "doubtful", True)
    transcribe(stage, samples)
    short = len(samples) // 320 + 50
    assert encoded == [short, POSITIONS, short, POSITIONS]


def test_a_recording_longer_than_the_window_is_transcribed_whole(stage, speech):
    clips = recordings(speech / "chapter.jsonl")[:6]
    samples = np.concatenate([read(clip) for clip in clips])
    segments = transcribe(stage, samples)
    assert len(segments) >= 3
    assert [s.start for s in segments] == [0, *(s.end for s in segments[:-1])]
    assert segments[-1].end == len(samples) / 16_000
    assert word_errors([" ".join(clip["text"] for clip in clips)], [text_of(segments)]) < 10


@pytest.mark.parametrize("language", ["", "auto", "de", "de-DE"])
def test_german_is_german_however_it_is_asked_for(stage, speech, language):
    clip = next(c for c in recordings(speech / "multilingual.jsonl") if c["language"] == "de")
    (segment,) = transcribe(stage, read(clip), language=language)
    assert segment.language == "de"
    assert word_errors([clip["text"]], [segment.text]) < 50


def test_an_unknown_language_is_refused_with_the_valid_codes(stage):
    with pytest.raises(InvalidRequest, match=r"language 'xx' not found.* de, .* zh"):
        transcribe(stage, babble(), language="xx")


@pytest.mark.parametrize("samples", [0, 800, 160_000])
def test_silence_has_no_words(stage, samples):
    assert transcribe(stage, np.zeros(samples, np.float32)) == []
