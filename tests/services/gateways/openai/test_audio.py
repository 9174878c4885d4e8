"""The audio routes, through the official SDK."""

import base64
import io
import json
from contextlib import closing
from http.client import HTTPConnection

import numpy as np
import openai
import pytest
import soundfile

from corestage.media.audio_files import read_audio
from corestage_stages import Audio
from tests.support import media
from tests.support.servers import Journal, wait_for
from tests.support.speech import recordings

TEXT = "The kettle is on, and the tea will be ready in a minute."
ASKED = {"model": "tts-1", "voice": "alloy", "input": TEXT, "extra_body": {"seed": 1}}


def decoded(data):
    blocks = [block for block in read_audio(io.BytesIO(data)) if isinstance(block, Audio)]
    return Audio(np.concatenate([block.samples for block in blocks]), blocks[0].sample_rate)


def spoken(server, **changes):
    return server.openai.audio.speech.create(**ASKED | changes).read()


@pytest.fixture(scope="module")
def pcm(starter):
    return Audio.from_pcm16(spoken(starter, response_format="pcm"), 24_000)


@pytest.fixture(scope="module")
def wav(starter):
    return ("tea.wav", spoken(starter, response_format="wav"))


def test_pcm_is_24_khz_at_the_voices_own_pitch(starter, pcm):
    own = list(starter.client.speak(TEXT, seed=1))
    samples = np.concatenate([chunk.samples for chunk in own])
    assert own[0].sample_rate == 22_050
    stretched = np.interp(
        np.arange(len(samples)) * 24 / 22.05, range(len(pcm.samples)), pcm.samples
    )
    assert pcm.seconds == pytest.approx(len(samples) / 22_050, abs=0.001)
    assert np.corrcoef(samples, stretched)[0, 1] > 0.98


@pytest.mark.parametrize("form", ["wav", "mp3", "opus", "flac", "aac"])
def test_each_format_has_the_whole_speech(starter, pcm, form):
    audio = decoded(data := spoken(starter, response_format=form))
    assert audio.seconds == pytest.approx(pcm.seconds, abs=0.1)
    heard = starter.openai.audio.transcriptions.create(model="whisper-1", file=data)
    assert "kettle" in heard.text
    assert heard.text.endswith("minute.")


def test_speed_shortens_the_speech(starter, pcm):
    fast = spoken(starter, response_format="pcm", speed=2)
    assert 0.4 < len(fast) / 2 / len(pcm.samples) < 0.75


def test_server_sent_events_carry_the_same_file(starter, pcm):
    lines = spoken(starter, response_format="pcm", stream_format="sse").split(b"\n\n")[:-1]
    *deltas, done = (json.loads(line.removeprefix(b"data: ")) for line in lines)
    assert {event["type"] for event in deltas} == {"speech.audio.delta"}
    assert done["type"] == "speech.audio.done"
    assert b"".join(base64.b64decode(event["audio"]) for event in deltas) == pcm.pcm16()


@pytest.mark.parametrize("form", ["wav", "mp3", "opus", "flac", "aac"])
def test_bytes_come_before_the_end_and_leaving_stops_the_stages(toys, tmp_path, form):
    journal = Journal(tmp_path / "journal")
    endless = {"options": {"repeat": 10**8, "pause": 0.005} | journal.option}
    asked = ASKED | {"response_format": form, "extra_body": endless}
    with toys.openai.audio.speech.with_streaming_response.create(**asked) as reply:
        chunks = reply.iter_bytes(400)  # kept, since dropping it closes the connection
        start = next(chunks)
        assert journal.count("ar close") == 0
    if form == "wav":
        assert (start[:8], start.count(b"RIFF")) == (b"RIFF\xff\xff\xff\xff", 1)
    wait_for(lambda: journal.count("ar close") and journal.count("vocoder close"))


@pytest.mark.parametrize("fault", ["vocoder:raise", "ar:cap"])
def test_speech_that_breaks_off_cannot_pass_for_whole(toys, fault):
    asked = {"response_format": "pcm", "extra_body": {"options": {"fault": fault}}}
    with pytest.raises(openai.APIConnectionError):
        spoken(toys, **asked)
    last = spoken(toys, **asked, stream_format="sse").split(b"data: ")[-1]
    assert json.loads(last)["error"]["type"] == "server_error"


def test_voices_and_models_are_listed_as_open_webui_reads_them(starter):
    voices = starter.openai.get("/audio/voices", cast_to=object)["voices"]
    assert voices[0]["id"] == voices[0]["name"] == "en_US-ljspeech-medium"
    models = starter.openai.get("/audio/models", cast_to=object)["models"]
    assert [model["id"] for model in models] == ["en_US-ljspeech-medium"]
    assert spoken(starter, model=models[0]["id"], voice={"id": voices[0]["id"]}) == spoken(starter)


@pytest.mark.parametrize("granularities", [[], ["word"], ["segment"], ["word", "segment"]])
def test_verbose_json_has_times_in_seconds(starter, pcm, wav, granularities):
    heard = starter.openai.audio.transcriptions.create(
        model="whisper-1",
        file=wav,
        response_format="verbose_json",
        timestamp_granularities=granularities,
    )
    assert (heard.language, heard.duration) == ("en", pytest.approx(pcm.seconds))
    assert heard.segments[-1].end == pytest.approx(pcm.seconds, abs=0.6)
    assert -1 < heard.segments[0].avg_logprob < 0
    assert [w.word for w in heard.words or ()] == heard.text.split() * ("word" in granularities)


@pytest.mark.parametrize(
    ("form", "start"), [("text", "The kettle"), ("srt", "1\n00:00:00,"), ("vtt", "WEBVTT\n\n00:")]
)
def test_text_and_subtitles(starter, wav, form, start):
    heard = starter.openai.audio.transcriptions.create(model="", file=wav, response_format=form)
    assert heard.startswith(start)
    assert "minute" in heard


def test_streamed_deltas_join_into_the_text(starter, pcm):
    file = io.BytesIO()
    soundfile.write(file, np.tile(np.pad(pcm.samples, (0, 72_000)), 2), 24_000, format="FLAC")
    create = starter.openai.audio.transcriptions.create
    *deltas, done = create(model="gpt-4o-transcribe", file=file.getvalue(), stream=True)
    assert len(deltas) > 1
    assert "".join(event.delta for event in deltas) == done.text
    assert done.text.count("kettle") == 2


def test_translations_are_english(starter, speech):
    clip = next(c for c in recordings(speech / "multilingual.jsonl") if c["language"] == "de")
    audio = starter.openai.audio
    own = audio.transcriptions.create(model="whisper-1", file=clip["audio"], language="de-DE")
    english = audio.translations.create(model="whisper-1", file=clip["audio"])
    assert "the" in english.text.lower().split()
    assert "the" not in own.text.lower().split()


def test_leaving_a_call_that_does_not_stream_stops_its_stage(toys, tmp_path):
    journal = Journal(tmp_path / "journal")
    endless = {"prompt": "x", "options": {"steps": 10**8} | journal.option}
    with closing(HTTPConnection("127.0.0.1", toys.http_port)) as connection:
        connection.request("POST", "/v1/images/generations", json.dumps(endless))
        wait_for(lambda: journal.count("diffusion output"), seconds=200)
    wait_for(lambda: journal.count("diffusion close"))


@pytest.mark.parametrize(
    ("changes", "status", "param", "cause"),
    [
        ({"model": "kokoro"}, 404, None, "Available: en_US-ljspeech-medium"),
        ({"voice": "nobody"}, 400, None, "voice 'nobody' not found"),
        ({"input": ""}, 400, None, "the text is empty"),
        ({"input": "a" * 1_000_001}, 413, None, "text_characters = 1000000"),
        ({"speed": 9}, 400, "speed", "less than or equal to 4"),
        ({"response_format": "ogg"}, 400, "response_format", "'mp3', 'opus'"),
        ({"extra_body": {"pitch": 2}}, 400, "pitch", "cannot honour"),
    ],
    ids=range(7),
)
def test_refusals_have_openais_shape(starter, changes, status, param, cause):
    with pytest.raises(openai.APIStatusError, match=cause) as caught:
        spoken(starter, **changes)
    error = caught.value
    assert (error.status_code, error.param, error.type) == (status, param, "invalid_request_error")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"file": b""}, "empty"),
        ({"file": b"only words"}, "not audio"),
        ({"language": "xx"}, "language 'xx' not found"),
        ({"include": ["everything"]}, "include"),
        ({"response_format": "diarized_json"}, "cannot tell speakers apart"),
        ({"response_format": "yaml"}, "response_format"),
        ({"timestamp_granularities": ["word"]}, "verbose_json"),
    ],
)
def test_a_bad_transcription_names_its_cause(starter, wav, changes, cause):
    with pytest.raises(openai.BadRequestError, match=cause):
        starter.openai.audio.transcriptions.create(**{"model": "whisper-1", "file": wav} | changes)


def test_a_form_can_ask_for_channels_to_be_split(toys):
    reply = toys.openai.audio.transcriptions.create(
        model="whisper-1",
        file=media.wav(media.tone(1), media.tone(1)),
        response_format="srt",
        extra_body={"options": {"channels": "split"}},
    )
    assert "Channel 1: heard it" in reply
    assert "Channel 2: heard it" in reply
