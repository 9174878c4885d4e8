"""Clients that send much, or nothing, and take no more than their share of memory and sockets."""

import json
import resource
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import grpc
import httpx2
import pytest

from corestage import Client
from corestage.v1.orchestrator_pb2 import RunRequest
from corestage.v1.orchestrator_pb2_grpc import OrchestratorServiceStub
from tests.support.servers import serve, toy_config, wait_for

MB = 1 << 20
FEW_DESCRIPTORS = ["prlimit", "--nofile=1024"]


@pytest.fixture(scope="module")
def server():
    with serve(toy_config(kinds=("asr", "ar", "vocoder")), prefix=FEW_DESCRIPTORS) as server:
        yield server


@pytest.fixture
def connect():
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with ExitStack() as sockets:
        yield lambda port: sockets.enter_context(socket.create_connection(("127.0.0.1", port), 20))


def test_the_text_fields_of_a_form_are_bounded_together(server):
    def form():
        for number in range(300):
            yield b'--x\r\nContent-Disposition: form-data; name="f%d"\r\n\r\n' % number
            yield b"a" * 1_000_000 + b"\r\n"
        yield b"--x--\r\n"

    before, headers = server.memory(), {"content-type": "multipart/form-data; boundary=x"}
    url = f"{server.url}/v1/audio/transcriptions"
    reply = httpx2.post(url, content=form(), headers=headers, timeout=60)
    assert server.memory() - before < 50 * MB
    assert (reply.status_code, "text_characters" in reply.text) == (413, True)


def test_the_files_of_unfinished_forms_are_kept_on_disk(server, connect):
    head = b"POST /v1/audio/transcriptions HTTP/1.1\r\nHost: localhost\r\nContent-Length: 20000000"
    head += b"\r\nContent-Type: multipart/form-data; boundary=x\r\n\r\n"
    part = b'--x\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'
    before = server.memory()
    for _ in range(10):
        connect(server.http_port).sendall(head + (part + bytes(1_000_000) + b"\r\n") * 16)
    assert server.memory() - before < 50 * MB


def test_json_may_have_long_texts_but_not_a_million_values(server):
    def speak(metadata):
        body = {"input": "a", "metadata": metadata}
        return httpx2.post(f"{server.url}/v1/audio/speech", json=body, timeout=60)

    assert speak('[{", \\' * 300_000).is_success
    refusal = speak([[]] * 1_000_000)
    assert (refusal.status_code, "200000 values" in refusal.text) == (413, True)


def test_wyoming_clients_that_never_read_are_not_read_from(server, connect):
    data = json.dumps({"text": "a" * 15 * MB}).encode()
    event = b'{"type": "ping", "data_length": %d}\n' % len(data) + data

    def flood(connection):
        connection.settimeout(1)
        with suppress(TimeoutError):
            for _ in range(30):
                connection.sendall(event)

    before = server.memory()
    with ThreadPoolExecutor() as pool:
        list(pool.map(flood, [connect(server.wyoming_port) for _ in range(3)]))
    assert server.memory() - before < 250 * MB


@pytest.mark.parametrize("protocol", ["http", "wyoming", "grpc"])
def test_silent_connections_leave_room_for_health_and_speech(server, connect, protocol):
    ports = {"http": server.http_port, "wyoming": server.wyoming_port}
    assert server.client.ready()
    for _ in range(1100):
        connect(ports.get(protocol) or int(server.address.rpartition(":")[2]))
    assert httpx2.get(f"{server.url}/health", timeout=20).is_success
    assert len(list(server.client.speak("two words"))) == 2


def test_silent_connections_are_closed(connect):
    http2 = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + b"\0\0\0\x04\0\0\0\0\0"  # and empty settings
    with serve("limits.idle_seconds = 0.5\n" + toy_config(kinds=["asr"])) as server:
        grpc_port = int(server.address.rpartition(":")[2])
        openings = [
            (server.http_port, b""),
            (server.http_port, b"GET /health HTTP/1.1\r\nHost: local"),
            (server.http_port, b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\nGET /hea"),
            (grpc_port, b""),
            (grpc_port, http2),
        ]
        connections = [connect(port) for port, _ in openings]
        for connection, (_, opening) in zip(connections, openings, strict=True):
            connection.sendall(opening)
        for connection in connections:
            with suppress(ConnectionResetError):
                while connection.recv(4096):  # or it times out
                    pass
        with Client(server.address) as client:
            assert list(client.transcribe([]))


def test_large_inputs_share_one_pool_and_small_ones_need_none(connect):
    head = b"POST /v1/audio/speech HTTP/1.1\r\nHost: localhost\r\nContent-Length: 900000\r\n\r\n"
    over = threading.Event()

    def wide_window():
        yield RunRequest(start={"window": 64}, route={"pipeline": "speak"})
        yield from [RunRequest(text={"text": "Word. " * 100_000})] * 30
        over.wait(60)

    config = "[limits]\nbuffer_bytes = 500_000\ntext_characters = 100_000_000\n" + toy_config()
    with serve(config) as server, grpc.insecure_channel(server.address) as channel:

        def speak(size):
            body = b'{"input": "a"}'.ljust(size)
            return httpx2.post(f"{server.url}/v1/audio/speech", content=body)

        assert speak(900_000).is_success  # alone, it is held only to its own limits
        (holder := connect(server.http_port)).sendall(head + bytes(400_000))
        refusal = wait_for(lambda: (reply := speak(400_000)).is_error and reply)
        assert (refusal.status_code, "buffer_bytes = 500000" in refusal.text) == (429, True)
        assert speak(1000).is_success
        with pytest.raises(grpc.RpcError, match="buffer_bytes"):
            list(OrchestratorServiceStub(channel).Run(wide_window()))
        over.set()
        holder.close()
        wait_for(lambda: speak(900_000).is_success)
