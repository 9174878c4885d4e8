"""The published Parakeet, which is a download of 2.5 GB: `make test-large`."""

from functools import cache

import pytest
from transformers import ParakeetForTDT

import corestage_parakeet
from corestage.bench.words import word_errors
from corestage_stages import Segment
from tests.support.parakeet import PARAKEET, load, our_tokens, their_tokens
from tests.support.speech import noise, read, recordings, silence
from tests.support.whisper import text_of, transcribe, words_of

pytestmark = pytest.mark.timeout(1800)


@cache
def parakeet(precision="int8"):
    corestage_parakeet.corestage_pull(PARAKEET)
    return load(PARAKEET, precision)


@cache
def theirs():
    return ParakeetForTDT.from_pretrained(PARAKEET)


def short_clips(speech):
    return [clip for clip in recordings(speech / "manifest.jsonl") if clip["seconds"] < 10]


def errors(precision, clips):
    heard = [text_of(transcribe(parakeet(precision), read(clip))) for clip in clips]
    return word_errors([clip["text"] for clip in clips], heard)


@pytest.mark.parametrize("language", ["en", "de", "es"])
def test_float32_gives_transformers_tokens_at_their_frames(speech, language):
    clips = recordings(speech / "manifest.jsonl") + recordings(speech / "multilingual.jsonl")
    for clip in [clip for clip in clips if clip["language"] == language][:2]:
        found = our_tokens(parakeet("float32").model, read(clip))
        assert len(found) > 5
        assert found == their_tokens(theirs(), read(clip))


def test_rounding_costs_few_words(speech):
    clips = short_clips(speech)
    found = {precision: errors(precision, clips) for precision in ("float32", "int8", "int4")}
    assert found["int8"] <= found["float32"] + 0.3
    assert found["int4"] <= found["float32"] + 1


def test_a_keyword_settles_how_a_name_is_written(speech):
    samples = read(next(clip for clip in short_clips(speech) if "CONCOCTED" in clip["text"]))
    assert "Liddy" not in text_of(transcribe(parakeet(), samples))
    assert "Liddy" in text_of(transcribe(parakeet(), samples, keywords="Grafana, Liddy"))


def test_words_have_their_times(speech):
    words = words_of(transcribe(parakeet(), read({"audio": speech / "classic/jfk.flac"})))
    starts = {word.text.strip(",.").lower(): word.start for word in reversed(words)}
    assert [starts["and"], starts["ask"], starts["country"]] == pytest.approx(
        [0.3, 3.3, 5.9], abs=0.3
    )
    assert min(word.confidence for word in words) > 0.3


def test_live_audio_is_transcribed(speech):
    clip = recordings(speech / "manifest.jsonl")[0]
    found = [i for i in transcribe(parakeet(), read(clip), live=True) if isinstance(i, Segment)]
    assert word_errors([clip["text"]], [text_of(found)]) < 15


def test_silence_and_noise_give_no_text():
    assert not transcribe(parakeet(), silence(5))
    assert not transcribe(parakeet(), noise(5, 0.05))
