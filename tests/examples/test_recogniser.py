"""The recogniser of docs/plugins.md, as a plugin of someone else's behind a server."""

import numpy as np
import openai
import pytest

from corestage_stages import Audio, InvalidRequest
from tests.support.pages import page, write_files
from tests.support.servers import TOY_SITE, corestage, serve
from tests.support.speech import read

CONFIG = """
[stages.ears]
plugin = "listener"
model = "any"
[stages.who]
plugin = "toy-speakers"
kind = "diarization"
model = "who"
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    write_files(page("plugins.md"), site)
    (info := site / "listener-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: listener\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[corestage]\nlistener = listener\n")
    with serve(CONFIG, env={"PYTHONPATH": f"{site}:{TOY_SITE}"}) as server:
        yield server


@pytest.fixture(scope="module")
def jfk(speech):
    return speech / "classic/jfk.flac"


def test_a_long_recording_comes_in_windows_on_one_clock(server, jfk):
    samples = np.tile(read({"audio": jfk}), 4)
    segments = list(server.client.transcribe([Audio(samples, 16_000)], language="en-GB"))
    assert len(segments) > 1
    assert max(segment.end - segment.start for segment in segments) <= 30
    assert segments[-1].end == pytest.approx(44, abs=1)


def test_live_audio_is_cut_at_its_pauses(server, jfk):
    whole, live = (
        list(server.client.transcribe(jfk, options={"live": live, "partials": False}))
        for live in (False, True)
    )
    assert len(whole) == 1 < len(live)


def test_speakers_are_told_apart(server, jfk):
    (segment,) = server.client.transcribe(jfk, options={"speakers": "auto"})
    assert segment.speaker


def test_word_times_reach_http_and_a_prompt_is_left_out(server, jfk):
    reply = server.openai.audio.transcriptions.create(
        model="ears",
        file=jfk,
        prompt="Kennedy",
        response_format="verbose_json",
        timestamp_granularities=["word"],
    )
    assert [word.word for word in reply.words] == ["something"]


def test_a_language_that_it_does_not_list_is_refused(server, jfk):
    with pytest.raises(InvalidRequest, match=r"language 'de' not found.* Available: en$"):
        list(server.client.transcribe(jfk, language="de"))


def test_what_it_cannot_do_is_said_in_the_callers_terms(server, jfk):
    with pytest.raises(openai.BadRequestError, match="'ears' cannot translate"):
        server.openai.audio.translations.create(model="ears", file=jfk)
    with pytest.raises(InvalidRequest, match=r"'ears' cannot follow a prompt.*option 'prompt'"):
        list(server.client.transcribe(jfk, options={"prompt": "Kennedy"}))


def test_a_model_that_nothing_claims_names_the_plugins_that_failed(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "unheard-of"}')
    assert "'broken' failed to load (" in corestage("pull", tmp_path).stderr
