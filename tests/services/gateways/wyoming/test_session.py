"""Wyoming, through its makers' client, in the order of events that Home Assistant uses."""

import json
import socket
from types import SimpleNamespace

import numpy as np
import pytest
from wyoming.asr import Transcribe, Transcript
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.error import Error
from wyoming.event import Event
from wyoming.info import Describe, Info
from wyoming.tts import (
    Synthesize,
    SynthesizeChunk,
    SynthesizeStart,
    SynthesizeStop,
    SynthesizeVoice,
)

from tests.support.servers import wait_for
from tests.support.wyoming import exchange


def seconds(events):
    return sum(AudioChunk.from_event(e).seconds for e in events if e.type == "audio-chunk")


def test_text_with_no_words_is_a_moment_of_silence(starter):
    events = exchange(starter, Synthesize("🎉 ..."), "audio-stop")
    assert events[0].type == "audio-start"
    assert seconds(events) == pytest.approx(0.2)
    assert not any(byte for event in events for byte in event.payload or b"")


def test_ssml_is_spoken_with_its_breaks(starter):
    text = '<speak>One <break time="9s"/> two.</speak>'
    assert 9 < seconds(exchange(starter, Synthesize(text, text_format="ssml"), "audio-stop")) < 12


def test_it_describes_the_loaded_models(starter):
    info = Info.from_event(*exchange(starter, Describe(), "info"))
    assert [model.name for model in info.asr[0].models] == ["openai/whisper-base"]
    assert "de" in info.asr[0].models[0].languages
    assert info.tts[0].supports_synthesize_streaming
    assert info.tts[0].voices[0].name == "en_US-ljspeech-medium"
    assert info.tts[0].voices[0].languages[0].startswith("en")


@pytest.mark.parametrize("signs", [[1], [1, 1], [1, -1]], ids=["mono", "stereo", "inverted"])
def test_it_transcribes_one_request_after_another(starter, question, signs):
    data = np.outer(np.frombuffer(question.pcm16(), "<i2"), signs).astype("<i2")
    rate, channels = question.sample_rate, len(signs)
    chunks = [
        AudioChunk(rate, 2, channels, part.tobytes()) for part in np.split(data, [2000, 9000])
    ]
    request = [Transcribe(language="en"), AudioStart(rate, 2, channels), *chunks, AudioStop()]
    first, second = exchange(starter, *request, "transcript", *request[1:], "transcript")
    assert "capital of France" in Transcript.from_event(first).text
    assert first == second


def test_a_whole_text_is_spoken(starter):
    voice = SynthesizeVoice(name="en_US-ljspeech-medium")
    events = exchange(starter, Synthesize("The kettle is on.", voice), "audio-stop")
    assert AudioStart.from_event(events[0]).rate == 22_050
    assert 0.8 < seconds(events) < 2.5


def test_streamed_text_is_spoken_before_it_ends_and_only_once(toys):
    events = exchange(
        toys,
        SynthesizeStart(),
        SynthesizeChunk("One two. Thr"),
        "audio-chunk",
        SynthesizeChunk("ee."),
        Synthesize("One two. Three."),
        SynthesizeStop(),
        "synthesize-stopped",
    )
    assert seconds(events) == pytest.approx(0.3)
    marks = [event.type for event in events if event.type != "audio-chunk"]
    assert marks == ["audio-start", "audio-stop", "synthesize-stopped"]


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ([Synthesize("Hello.", SynthesizeVoice(name="nobody"))], "voice 'nobody' not found"),
        ([Synthesize("Hello.", text_format="ipa")], "text_format"),
        ([Synthesize("")], "the text is empty"),
        ([Transcribe(language="xx"), AudioStart(16_000, 2, 1)], "language 'xx' not found"),
        ([AudioChunk(16_000, 2, 1, b"odd")], "whole samples"),
    ],
)
def test_an_error_names_its_cause(starter, script, cause):
    assert cause in Error.from_event(exchange(starter, *script, "error")[-1]).text


@pytest.mark.parametrize(
    ("event", "cause"),
    [
        (Event("synthesize", {}), "synthesize: text: Field required"),
        (Event("synthesize", {"text": 5}), "synthesize: text: "),
        (Event("synthesize-start", {"voice": "ada"}), "synthesize-start: voice: "),
        (Event("transcribe", {"transcript_names": "Ada"}), "transcribe: transcript_names: "),
        (Event("audio-chunk", {"rate": 16_000, "width": 2}), "audio-chunk: channels: "),
        (AudioChunk(16_000, 16, 1, bytes(32)).event(), "width must be 1 to 4 bytes, not 16"),
        (AudioChunk(16_000, 3, 1, bytes(32)).event(), "32 bytes are not whole samples"),
    ],
)
def test_a_malformed_event_is_refused_by_its_field(toys, event, cause):
    error = Error.from_event(exchange(toys, SimpleNamespace(event=lambda: event), "error")[-1])
    assert (error.code, cause in error.text) == ("InvalidRequest", True), error.text


def test_leaving_stops_the_stages(toys):
    exchange(toys, SynthesizeStart(), SynthesizeChunk("Hello. More is to come"), "audio-chunk")
    wait_for(lambda: not any(toys.stages()[name]["active"] for name in ("the-ar", "the-vocoder")))


def test_a_client_that_vanishes_or_cannot_be_answered_harms_only_itself(toys):
    for data in [{"text": "word " * 5000}] * 10 + [{"text": "a", "text_format": "\ud800"}]:
        with socket.create_connection(("127.0.0.1", toys.wyoming_port)) as connection:
            connection.sendall(json.dumps({"type": "synthesize", "data": data}).encode() + b"\n")
            assert connection.recv(4096)
    wait_for(lambda: not toys.stages()["the-ar"]["active"])
    assert seconds(exchange(toys, Synthesize("two words"), "audio-stop")) == pytest.approx(0.2)
