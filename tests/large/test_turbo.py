"""The published whisper-large-v3-turbo, which is a download of 1.6 GB: `make test-large`."""

import pytest
from transformers import WhisperForConditionalGeneration

from tests.support.speech import read, recordings
from tests.support.whisper import TURBO, whisper
from tests.support.whisper_reference import our_tokens, their_tokens

pytestmark = pytest.mark.timeout(1800)


@pytest.fixture(scope="module")
def reference():
    whisper(TURBO, "float32")
    return WhisperForConditionalGeneration.from_pretrained(TURBO, dtype="float32").eval()


@pytest.mark.parametrize(("language", "timestamps"), [("en", True), ("de", False), ("ja", True)])
def test_float32_gives_the_language_and_tokens_of_transformers(
    reference, speech, language, timestamps
):
    clips = recordings(speech / "manifest.jsonl") + recordings(speech / "multilingual.jsonl")
    samples = read(next(clip for clip in clips if clip["language"] == language))
    detected, tokens = our_tokens(TURBO, samples, language="", timestamps=timestamps)
    assert detected == language
    assert tokens == their_tokens(reference, samples, language, return_timestamps=timestamps)
