import base64
import io
import tomllib

import numpy as np
import openai
import pytest
import soundfile

from corestage.deployment.blueprint import Blueprint, StagePlan
from corestage.deployment.config import parse_config
from corestage.deployment.downloads import pull_for_serving
from corestage_stages import InvalidRequest, Unavailable
from tests.support.servers import TOY_SPEAKERS, corestage

AUTO = {"speakers": "auto"}


@pytest.fixture
def server(toy_speakers):
    return toy_speakers


def wav(*levels, rate=16_000):
    """A second at each level."""
    file = io.BytesIO()
    soundfile.write(file, np.repeat(np.array(levels) / 10, rate), rate, format="WAV")
    return file.getvalue()


def data_url(data):
    return "data:audio/wav;base64," + base64.b64encode(data).decode()


def speakers(server, data, **choices):
    segments = server.client.transcribe(io.BytesIO(data), **choices)
    return [(s.speaker, s.words[0].speaker) for s in segments if not s.partial]


def create(server, **how):
    return server.openai.audio.transcriptions.create(
        file=("a.wav", wav(1, 1, 2)), **{"model": "gpt-4o-transcribe-diarize"} | how
    )


def test_the_stage_hears_all_of_a_recording_that_is_longer_than_any_buffer(server):
    found = speakers(server, wav(*[1, 2, 3] * 100), options=AUTO)
    assert found == [("A", "A"), ("B", "B"), ("C", "C")] * 100


def test_only_a_request_or_pipeline_that_asks_passes_through_the_stage(server):
    assert speakers(server, wav(1)) == [("", "")]
    assert speakers(server, wav(1), pipeline="minutes") == [("A", "A")]
    assert speakers(server, wav(1), pipeline="minutes", options={"speakers": "off"}) == [("", "")]


def test_a_failure_before_the_stage_is_reported_as_its_own(server):
    with pytest.raises(InvalidRequest, match=r"^stage 'the-asr': too loud"):
        speakers(server, wav(1, 9), options=AUTO)
    with pytest.raises(InvalidRequest):
        speakers(server, b"not audio", options=AUTO)


def test_channels_are_speakers_already(server):
    with pytest.raises(InvalidRequest, match="not both"):
        speakers(server, wav(1), options=AUTO | {"channels": "split"})
    split = {"options": {"channels": "split"}}
    assert create(server, response_format="diarized_json", extra_body=split).text == "w0 w1 w2"


def test_a_server_without_the_stage_says_what_it_needs(toys):
    with pytest.raises(InvalidRequest, match=r"needs \[stages.speakers\]"):
        speakers(toys, wav(1), options=AUTO)
    assert list(toys.client.transcribe(io.BytesIO(wav(1)), options={"speakers": "off"}))


def test_the_stage_must_follow_a_recogniser():
    config = parse_config(tomllib.loads(TOY_SPEAKERS.replace('["the-asr"]', '["the-diarization"]')))
    with pytest.raises(InvalidRequest, match="must follow a recogniser"):
        Blueprint.of(config)


def test_a_server_does_without_a_lazy_stage_that_it_cannot_download(monkeypatch, caplog):
    def pull(stage):
        if stage.diarizes:
            raise Unavailable("no network")

    monkeypatch.setattr(StagePlan, "pull", pull)
    tables = tomllib.loads(TOY_SPEAKERS)
    with pytest.raises(Unavailable):
        pull_for_serving(Blueprint.of(parse_config(tables)))
    tables["stages"]["the-diarization"]["lazy"] = True
    left = pull_for_serving(Blueprint.of(parse_config(tables)))
    assert tuple(left.stages) == left.pipelines["transcribe"].stages == ("the-asr",)
    assert "no network" in caplog.text


@pytest.mark.parametrize("command", [["transcribe"], ["run", "transcribe", "-i"]])
def test_commands_name_each_speaker_once(server, tmp_path, command):
    (file := tmp_path / "a.wav").write_bytes(wav(1, 2))
    done = corestage(*command, file, "-O", "speakers=2", "--server", server.address)
    assert done.stdout == "A: w0\nB: w1\n", done.stderr


def test_run_starts_the_configs_stage_for_speakers_though_its_pipeline_names_none(tmp_path):
    (tmp_path / "a.wav").write_bytes(wav(1, 2))
    (tmp_path / "c.toml").write_text(TOY_SPEAKERS)
    done = corestage(
        "run", "transcribe", "-ia.wav", "-Ospeakers=2", "--config=c.toml", cwd=tmp_path
    )
    assert done.stdout == "A: w0\nB: w1\n", done.stderr


def test_diarized_json_has_known_names(server):
    reference = data_url(wav(*[2] * 10, rate=48_000))  # over a megabyte
    reply = create(
        server,
        response_format="diarized_json",
        chunking_strategy="auto",
        known_speaker_names=["Zoë"],
        known_speaker_references=[reference],
    )
    reply = openai.types.audio.TranscriptionDiarized.model_validate(reply.model_dump())
    assert (reply.text, reply.duration) == ("w0 w1 w2", 3)
    assert [(s.speaker, s.start) for s in reply.segments] == [("A", 0), ("A", 1), ("Zoë", 2)]


def test_diarized_json_streams_its_segments(server):
    events = list(create(server, response_format="diarized_json", stream=True))
    segments = [event for event in events if event.type == "transcript.text.segment"]
    assert [segment.speaker for segment in segments] == ["A", "A", "B"]
    assert (events[0].segment_id, events[-1].text) == (segments[0].id, "w0 w1 w2")


def test_the_other_formats_name_speakers_when_asked(server):
    how = {"extra_body": {"options": AUTO}}
    assert create(server, response_format="text", **how) == "A: w0 w1\nB: w2\n"
    assert "\nB: w2\n" in create(server, response_format="srt", **how)
    verbose = create(
        server, response_format="verbose_json", timestamp_granularities=["word"], **how
    )
    assert verbose.segments[2].speaker == verbose.words[2].speaker == "B"
    assert create(server).text == "w0 w1 w2"


@pytest.mark.parametrize(
    ("name", "references", "cause"),
    [
        ("Al", [], "one for each"),
        (" ", [data_url(wav(1, 1))], "1 to 100 characters"),
        ("Al", ["al.wav"], "must be a data URL"),
        ("Al", [data_url(b"not audio")], "that of 'Al'"),
        ("Al", [data_url(wav(1, 1))[:-3]], "that of 'Al'"),
        ("Al", [data_url(wav(*[1] * 31))], "1 to 30 seconds"),
    ],
    ids=["missing", "blank", "path", "not audio", "cut", "long"],
)
def test_a_bad_known_speaker_is_refused(server, name, references, cause):
    with pytest.raises(openai.BadRequestError, match=cause):
        create(server, known_speaker_names=[name], known_speaker_references=references)
