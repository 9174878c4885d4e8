import httpx2
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.support.servers import serve, toy_config

SPEECH = {"input": "Hello."}


def speak(server, **headers):
    return httpx2.post(f"{server.url}/v1/audio/speech", json=SPEECH, headers=headers)


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "https://other.example"},
        {"origin": "null"},
        {"origin": "http://127.0.0.1:1"},
        {"host": "rebound.example", "origin": "http://rebound.example"},
    ],
)
def test_another_sites_page_is_refused(toys, headers):
    reply = speak(toys, **headers)
    assert (reply.status_code, reply.json()["error"]["type"]) == (403, "permission_error")


def test_another_sites_page_cannot_open_a_conversation_or_frame_ours(toys):
    url = f"ws://127.0.0.1:{toys.http_port}/playground/talk"
    with pytest.raises(InvalidStatus, match="403"):
        connect(url, origin="https://other.example")
    with connect(f"{url}?rate=16000", origin=toys.url) as page:
        page.send(b"odd")
        assert "whole samples" in page.recv()
    assert "frame-ancestors 'none'" in httpx2.get(toys.url).headers["content-security-policy"]


@pytest.mark.parametrize(
    "host", ["localhost:8000", "[::1]:80", "corestage", "NAS.local", "10.0.0.2"]
)
def test_local_names_need_no_config(toys, host):
    assert speak(toys, host=host, origin=f"http://{host}").is_success


def test_a_public_name_can_be_allowed():
    with serve('server.allowed_hosts = ["Voice.example"]\n' + toy_config()) as server:
        assert speak(server, host="voice.example:443").is_success
        assert speak(server, origin="https://voice.example").is_success


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("/v1/audio/speech", b"{", 400),
        ("/v1/audio/speech", b"[]", 400),
        ("/v1/audio/speech", b"\xff", 400),
        ("/v1/audio/speech", b'{"input": "\\ud800"}', 400),
        ("/v1/audio/speech", b'{"input": "a", "speed": NaN}', 400),
        ("/v1/audio/speech", b"[" * 100_000, 400),
        ("/v1/audio/transcriptions", b'{"file": "/etc/hostname"}', 400),
        ("/v1/models", b"{}", 405),
        ("/v1/nothing", b"{}", 404),
    ],
    ids=range(9),
)
def test_every_error_has_one_shape(toys, path, body, status):
    reply = httpx2.post(toys.url + path, content=body)
    assert reply.status_code == status
    assert reply.json()["error"].keys() == {"message", "type", "param", "code"}
