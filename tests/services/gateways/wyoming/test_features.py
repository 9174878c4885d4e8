"""Streamed transcripts, and chat as a conversation agent."""

import asyncio
import json
import socket
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock, Mock

import numpy as np
import pytest
from wyoming.asr import Transcribe, Transcript
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.event import read_event, write_event
from wyoming.info import Describe, Info

from corestage.gateways.wyoming import agent
from corestage.gateways.wyoming.features import Features
from corestage.gateways.wyoming.session import Session
from corestage.wire.limits import BufferPool, Limits
from corestage_stages import Segment
from tests.support.servers import TOY_CHAT, serve, toy_config
from tests.support.wyoming import exchange

AUDIO = [AudioStart(16_000, 2, 1), AudioChunk(16_000, 2, 1, bytes(3200))]


@pytest.fixture(scope="module")
def server():
    with tempfile.TemporaryDirectory() as folder:
        prompts = Path(folder, "prompts")
        config = "server.wyoming_streaming = true\n" + toy_config(kinds=("asr", "ar", "vocoder"))
        config += TOY_CHAT
        config += f'options = {{system = "Be brief.", reply = "It is so.", prompts = "{prompts}"}}'
        with serve(config) as server:
            server.last_prompt = lambda: json.loads(prompts.read_text().splitlines()[-1])
            yield server


def said(events):
    return [(event.type, event.data.get("text")) for event in events]


def ask(server, text, conversation):
    """As Home Assistant does: on a new connection, and with a language."""
    question = Transcript(text, {"conversation_id": conversation, "device_id": "hall"}, "en")
    return exchange(server, question, "handled-stop")


def test_it_says_what_it_can_do(server, toys):
    info = Info.from_event(*exchange(server, Describe(), "info"))
    assert info.asr[0].supports_transcript_streaming
    (handle,) = info.handle
    assert handle.supports_handled_streaming and not handle.supports_home_control
    assert [(model.name, model.languages) for model in handle.models] == [("chatter", [])]
    plain = Info.from_event(*exchange(toys, Describe(), "info"))
    assert not plain.asr[0].supports_transcript_streaming


def test_a_guess_comes_before_the_audio_ends_and_is_replaced(server):
    script = [Transcribe(), *AUDIO, "transcript-chunk", AudioStop(), "transcript-stop"]
    assert said(exchange(server, *script)) == [
        ("transcript-start", None),
        ("transcript-chunk", "a wrong guess"),
        ("transcript-chunk", "heard it"),
        ("transcript", "heard it"),
        ("transcript-stop", None),
    ]


def test_a_client_that_reads_nothing_until_its_audio_ends_holds_nothing_up():
    """Its 200 chunks would come to 200 MB. The recogniser is a stand-in."""
    finished = threading.Event()

    async def outputs(_):
        for _ in range(200):
            yield Segment("a" * 10_000, 0, 0)
        finished.set()

    catalogue = Mock()
    catalogue.router.limits, catalogue.chain().outputs = Limits(), outputs
    catalogue.router.traffic.buffers = BufferPool(Limits())

    async def run(accepted):
        streams = await asyncio.open_connection(sock=accepted)
        with closing(streams[1]):
            await Session(catalogue, Features(streaming=True), None, MagicMock(), *streams).run()

    ours, theirs = socket.socketpair()
    with ThreadPoolExecutor() as pool, ours, ours.makefile("rwb") as stream:
        pool.submit(asyncio.run, run(theirs))
        write_event(AUDIO[0].event(), stream)
        assert finished.wait(60)
        events = [read_event(stream)]
        while events[-1].type != "transcript":
            events.append(read_event(stream))
    assert len(events) < 100 and events[-1].data["text"].count("a") == 2_000_000


@pytest.mark.slow  # it loads a real model
def test_each_chunk_of_a_real_recogniser_has_all_that_came_before(question):
    speech, rate = question.pcm16(), question.sample_rate
    pause = np.zeros(2 * rate, "<i2").tobytes()
    sentence = [AudioChunk(rate, 2, 1, data) for data in (speech, pause)]
    config = 'server.wyoming_streaming = true\nstages.whisper.model = "openai/whisper-base"'
    with serve(config) as server:
        script = [Transcribe(language="en"), *sentence, "transcript-chunk", *sentence, AudioStop()]
        *_, last, whole, _ = events = exchange(server, *script, "transcript-stop")
    assert events[1].data["text"].count("France") <= 1
    assert last.data["text"] == whole.data["text"] and whole.data["text"].count("France") == 2


def test_a_reply_is_streamed_and_then_given_whole(server):
    events = ask(server, "Is it?", "streamed")
    assert said(events) == [
        ("handled-start", None),
        *(("handled-chunk", word) for word in ("It ", "is ", "so. ")),
        ("handled", "It is so."),
        ("handled-stop", None),
    ]
    assert events[-2].data["context"]["conversation_id"] == "streamed"


def test_each_conversation_has_its_own_history_and_the_talk_pipelines_prompt(server):
    for text, conversation in (("One?", "a"), ("Other?", "b"), ("Two?", "a")):
        ask(server, text, conversation)
    contents = [message[1] for message in server.last_prompt()]
    assert contents == ["Be brief.", "One?", "It is so.", "Two?"]
    exchange(server, Transcript("Three?"), "handled-stop", Transcript("Four?"), "handled-stop")
    assert [message[1] for message in server.last_prompt()][1::2] == ["Three?", "Four?"]
    exchange(server, Transcript("Five?"), "handled-stop")
    assert len(server.last_prompt()) == 2


def test_a_long_conversation_drops_its_start_and_a_failure_is_not_remembered(server):
    for turn in range(20):
        assert ask(server, f"Question {turn} {'word ' * 10}", "long")[-2].type == "handled"
    assert 2 < len(server.last_prompt()) < 20
    failure = ask(server, "a " * 1000, "failing")[-2]
    assert failure.type == "not-handled" and "too long" in failure.data["text"]
    ask(server, "Short?", "failing")
    assert len(server.last_prompt()) == 2


@pytest.mark.parametrize(
    ("data", "answer", "cause"),
    [
        ({"text": " "}, "not-handled", "empty"),
        ({}, "error", "needs a text"),
        ({"text": "a", "context": [1]}, "error", "must be an object"),
        ({"text": "a" * 70_000}, "error", "64 KiB"),
        ({"text": "\ud800"}, "error", "Unicode"),
    ],
)
def test_a_bad_transcript_is_told_why(server, data, answer, cause):
    with socket.create_connection(("127.0.0.1", server.wyoming_port), 60) as connection:
        connection.sendall(json.dumps({"type": "transcript", "data": data}).encode() + b"\n")
        event = read_event(connection.makefile("rb"))
    assert event.type == answer and cause in event.data["text"]


@pytest.mark.parametrize(
    ("setting", "offered"), [("", False), ("server.wyoming_chat = true", True)]
)
def test_a_server_with_a_key_offers_its_chat_only_if_told_to(setting, offered):
    config = f'{setting}\nstages.the-chat = {{plugin = "toy-chat", model = "chatter"}}'
    with serve(config, env={"CORESTAGE_API_KEY": "sesame"}) as server:
        answer = "handled" if offered else "not-handled"
        info, *_, last = exchange(server, Describe(), "info", Transcript("Hello?"), answer)
    assert bool(Info.from_event(info).handle) == offered
    assert ("chatter" if offered else "wyoming_chat") in last.data["text"]


def test_only_recent_conversations_are_kept(monkeypatch):
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(agent, "time", SimpleNamespace(monotonic=lambda: clock.now))
    conversations = agent.Conversations()
    first, second = conversations.get("first"), conversations.get("second")
    for other in range(63):
        assert conversations.get("first") is first
        conversations.get(str(other))
    assert conversations.get("second") is not second
    assert conversations.get("first") is first
    clock.now = 601
    assert conversations.get("first") is not first
