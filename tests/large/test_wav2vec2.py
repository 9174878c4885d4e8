"""examples/wav2vec2, installed as its README says, on the published model: `make test-large`."""

import time
from itertools import pairwise
from pathlib import Path

import pytest

from corestage.bench.words import word_errors
from corestage_stages import Audio, InvalidRequest
from tests.support.pages import shell
from tests.support.servers import TOY_SITE, serve
from tests.support.speech import RATE, joined, recordings

FOLDER = Path(__file__).parents[2] / "examples/wav2vec2"
CONFIG = """
[stages.ears]
model = "facebook/wav2vec2-base-960h"
[stages.who]
plugin = "toy-speakers"
kind = "diarization"
model = "who"
"""

pytestmark = pytest.mark.timeout(1800)


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    shell(f"pip install --no-deps {FOLDER}", folder := tmp_path_factory.mktemp("wav2vec2"))
    with serve(CONFIG, env={"PYTHONPATH": f"{folder}/site:{TOY_SITE}"}) as server:
        yield server.client


@pytest.fixture(scope="module")
def chapter(speech):
    return recordings(speech / "chapter.jsonl")


def test_a_long_recording_is_transcribed_with_its_words_in_order(client, chapter):
    samples, text = joined(chapter[:12])
    segments = list(client.transcribe(Audio(samples, RATE)))
    assert word_errors([text], [" ".join(segment.text for segment in segments)]) < 10
    starts = [word.start for segment in segments for word in segment.words]
    assert starts == sorted(starts)
    assert 60 < len(samples) / RATE < starts[-1] + 3


def test_live_audio_gets_partial_results_that_the_final_ones_keep(client, chapter):
    samples, text = joined(chapter[:2])

    def spoken():
        for start in range(0, len(samples), RATE // 10):
            time.sleep(0.1)
            yield Audio(samples[start : start + RATE // 10], RATE)

    segments = list(client.transcribe(spoken(), options={"live": True}))
    assert any(segment.partial for segment in segments)
    assert all(after.text.startswith(before.stable) for before, after in pairwise(segments))
    assert word_errors([text], [" ".join(s.text for s in segments if not s.partial)]) < 15


def test_its_words_reach_a_diarization_stage(client, chapter):
    segments = list(client.transcribe(chapter[0]["audio"], options={"speakers": "auto"}))
    assert segments
    assert all(segment.speaker for segment in segments)


def test_another_language_is_refused(client, chapter):
    with pytest.raises(InvalidRequest, match="language 'fr' not found"):
        list(client.transcribe(chapter[0]["audio"], language="fr"))
