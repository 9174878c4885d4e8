import io
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import grpc
import httpx2
import numpy as np
import psutil
import pytest
import soundfile

from corestage.v1.orchestrator_pb2_grpc import OrchestratorServiceStub
from corestage_stages import Audio, DeadlineExceeded, Overloaded, Text
from tests.support.servers import TOY_CHAT, Journal, serve, toy_config, wait_for

LIMITS = """
[limits]
text_characters = 100
upload_bytes = 100_000
audio_seconds = 10
streams = 2
idle_seconds = 1
"""


@pytest.fixture(scope="module")
def server():
    with serve(toy_config(kinds=("asr", "ar", "vocoder")) + TOY_CHAT + LIMITS) as server:
        yield server


def silence(seconds):
    return Audio(np.zeros(16_000 * seconds, np.float32), 16_000)


def flac(seconds):
    soundfile.write(file := io.BytesIO(), silence(seconds).samples, 16_000, format="FLAC")
    return file.getvalue()


def test_what_is_at_a_limit_is_served(server):
    assert len(list(server.client.speak("word " * 20))) == 20
    for recording in (silence(10), flac(10)):
        assert list(server.client.transcribe(recording))[-1].end == 10


@pytest.mark.parametrize(
    ("call", "given", "limit"),
    [
        ("speak", ["word "] * 21, "text_characters = 100"),
        ("chat", "a" * 101, "text_characters = 100"),
        ("transcribe", bytes(100_001), "upload_bytes = 100000"),
        ("transcribe", silence(11), "audio_seconds = 10"),
        ("transcribe", flac(600), "audio_seconds = 10"),
        ("talk", [silence(11)], "audio_seconds = 10"),
    ],
    ids=range(6),
)
def test_a_refusal_names_the_limit(server, call, given, limit):
    with pytest.raises(Overloaded, match=limit) as refusal:
        list(getattr(server.client, call)(given))
    assert not refusal.value.retry_after


def test_an_upload_is_refused_by_its_stated_length_before_it_is_read(server):
    with socket.create_connection(("127.0.0.1", server.http_port)) as connection:
        connection.sendall(
            b"POST /v1/audio/transcriptions HTTP/1.1\r\nHost: localhost\r\n"
            b"Content-Type: multipart/form-data; boundary=x\r\nContent-Length: 9000000\r\n\r\n"
        )
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_streams_are_counted_across_front_doors(server):
    with ExitStack() as held:
        for _ in range(2):
            chatter = server.client.chat("Hi", options={"reply": "word " * 1000})
            next(held.enter_context(closing(chatter)))
        reply = httpx2.post(f"{server.url}/v1/audio/speech", json={"input": "Hello."})
        assert (reply.status_code, reply.headers["retry-after"]) == (429, "1")
        assert "streams = 2" in reply.text
    wait_for(lambda: not server.stages()["the-chat"]["active"])


def test_a_client_that_neither_sends_nor_reads_is_dropped(server, tmp_path):
    over = threading.Event()
    nothing = lambda: iter(over.wait, True)  # noqa: E731
    with (
        ThreadPoolExecutor(3) as pool,
        grpc.insecure_channel(server.address) as channel,
        socket.create_connection(("127.0.0.1", server.wyoming_port)) as connection,
    ):
        calls = (server.client.speak, server.client.talk, OrchestratorServiceStub(channel).Speak)
        try:
            errors = [f.exception(60) for f in [pool.submit(list, c(nothing())) for c in calls]]
        finally:
            over.set()
        assert b"idle_seconds = 1" in connection.makefile("rb").read()
    for error, kind in zip(
        errors, (DeadlineExceeded, DeadlineExceeded, grpc.RpcError), strict=True
    ):
        assert isinstance(error, kind) and "idle_seconds = 1" in str(error)
    journal = Journal(tmp_path / "journal")
    with closing(server.client.speak("a", options=journal.option | {"repeat": 1e9})) as unread:
        next(unread)
        wait_for(lambda: journal.count("ar close"))


def test_a_slow_stage_is_not_taken_for_an_idle_client(server):
    assert len(list(server.client.speak("one", options={"pause": 1.4}))) == 1


def test_a_wyoming_event_has_a_size_limit(server):
    with socket.create_connection(("127.0.0.1", server.wyoming_port)) as connection:
        connection.sendall(b'{"type": "audio-chunk", "payload_length": 4000000000}\n')
        assert b"16 MiB" in connection.makefile("rb").read()


def test_wyoming_takes_a_long_line_and_names_an_unreadable_one(server):
    with socket.create_connection(("127.0.0.1", server.wyoming_port)) as connection:
        connection.sendall(b'{"type": "ping", "data": {"text": "%s"}}\n' % (b"a" * 100_000))
        assert b"pong" in (replies := connection.makefile("rb")).readline()
        connection.sendall(b"GET / HTTP/1.1\n")
        assert b"line of JSON" in replies.read()


def test_the_connection_of_an_http_client_that_stops_reading_is_dropped(server):
    body = b'{"input": "a", "response_format": "pcm", "options": {"repeat": 1e9}}'
    head = b"POST /v1/audio/speech HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"
    with socket.create_connection(("127.0.0.1", server.http_port)) as connection:
        connection.sendall(head % len(body) + body)
        assert connection.recv(12) == b"HTTP/1.1 200"
        held, ours = psutil.Process(server.process.pid).net_connections, connection.getsockname()
        wait_for(lambda: ours not in [other.raddr for other in held()])


def test_empty_pieces_of_text_count_too(server):
    with pytest.raises(Overloaded, match="text_characters = 100"):
        list(server.client.run([Text("")] * 101, pipeline="chat"))
