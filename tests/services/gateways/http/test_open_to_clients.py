"""What a config can open to other people's clients: origins, the voice lists, and voice names."""

import httpx2
import numpy as np
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from corestage import Client
from tests.support.servers import serve, toy_config, wait_for

KEY = {"authorization": "Bearer sesame"}
PAGE = "https://app.example"
PREFLIGHT = {
    "access-control-request-method": "POST",
    "access-control-request-headers": "authorization, x-stainless-lang",
}
CONFIG = """
[server]
cors_origins = ["https://App.example:443/"]
public_voice_lists = true
[voices]
alloy = "uwe"
echo = "uve"
"the other" = "ada"
[stages.piper]
model = "en_US-ljspeech-medium"
lazy = true
[pipelines.speak]
stages = ["piper"]
""" + toy_config().replace("pipelines.speak", "pipelines.toy")
ENGLISH, GERMAN = len("one"), len("eins")


@pytest.fixture(scope="module")
def server():
    with serve(CONFIG, env={"CORESTAGE_API_KEY": "sesame"}) as server:
        yield server


def speak(server, headers=KEY, **asked):
    asked |= {"input": "1", "response_format": "pcm"}
    return httpx2.post(f"{server.url}/v1/audio/speech", json=asked, headers=headers)


def test_a_listed_page_may_ask_first_without_the_key(server):
    reply = httpx2.options(f"{server.url}/v1/audio/speech", headers=PREFLIGHT | {"origin": PAGE})
    assert (reply.status_code, reply.headers["access-control-allow-origin"]) == (200, PAGE)
    assert "x-stainless-lang" in reply.headers["access-control-allow-headers"]


@pytest.mark.parametrize(("key", "status"), [(KEY, 200), ({}, 401)])
def test_it_still_needs_the_key_and_can_read_replies_and_errors(server, key, status):
    reply = speak(server, key | {"origin": PAGE}, voice="ada")
    assert (reply.status_code, reply.headers["access-control-allow-origin"]) == (status, PAGE)
    assert "X-Ignored-Parameters" in reply.headers["access-control-expose-headers"]


@pytest.mark.parametrize(
    "origin", ["http://app.example", f"{PAGE}:8443", f"{PAGE}.other.example", "null"]
)
def test_any_other_page_is_refused(server, origin):
    first = httpx2.options(f"{server.url}/v1/audio/speech", headers=PREFLIGHT | {"origin": origin})
    for reply in (first, speak(server, KEY | {"origin": origin})):
        assert reply.status_code in (400, 403)
        assert "access-control-allow-origin" not in reply.headers


def test_by_default_no_page_may_ask(toys):
    reply = httpx2.options(f"{toys.url}/v1/audio/speech", headers=PREFLIGHT | {"origin": PAGE})
    assert reply.status_code == 403
    assert "cors_origins" in reply.json()["error"]["message"]


def test_a_websocket_needs_a_listed_origin_and_the_key_as_openais_clients_offer_it(server):
    def opened(origin, key):
        offers = ["realtime", f"openai-insecure-api-key.{key}"]
        url = f"ws://127.0.0.1:{server.http_port}/playground/talk"
        with connect(url, origin=origin, subprotocols=offers) as socket:
            return socket.subprotocol

    assert opened(PAGE, "sesame") == "realtime"
    with pytest.raises(InvalidStatus, match="401"):
        opened(PAGE, "barley")
    with pytest.raises(InvalidStatus, match="403"):
        opened("https://other.example", "sesame")


def test_the_voice_lists_need_the_key_by_default():
    with serve(toy_config(), env={"CORESTAGE_API_KEY": "sesame"}, wait=False) as server:
        wait_for(lambda: server.get("/health")[0])
        assert server.get("/v1/audio/voices")[0] == server.get("/v1/audio/models")[0] == 401


def test_only_the_two_voice_lists_are_opened(server):
    assert "uwe" in [voice["id"] for voice in server.get("/v1/audio/voices")[1]["voices"]]
    assert "toy" in [model["id"] for model in server.get("/v1/audio/models")[1]["models"]]
    for path in ("/v1/models", "/v1/stages", "/v1/audio/voices/", "/v1/videos", "/metrics"):
        assert server.get(path)[0] == 401


@pytest.mark.parametrize(
    ("asked", "letters"),
    [
        ({"model": "tts-1", "voice": "alloy"}, GERMAN),
        ({"model": "toy", "voice": "alloy"}, GERMAN),
        ({"model": "tts-1", "voice": "the other"}, ENGLISH),
        ({"model": "toy", "voice": "nova"}, ENGLISH),
        ({"model": "uwe"}, GERMAN),
        ({"model": "uwe", "voice": "nova"}, GERMAN),
        ({"model": "ada", "voice": "alloy"}, ENGLISH),
        ({"model": "ada", "voice": "uwe"}, GERMAN),
    ],
)
def test_a_voice_goes_by_its_mapped_name_or_as_the_model(server, asked, letters):
    """The toy's samples tell the length of the word that it read, in its voice's language."""
    pcm = speak(server, **asked).raise_for_status().content
    assert round(np.frombuffer(pcm, np.int16)[0] / 256) == letters


def test_a_name_that_is_mapped_to_no_voice_is_an_error(server):
    error = speak(server, model="speak", voice="echo").json()["error"]
    assert "voice 'uve' not found" in error["message"]


def test_a_mapped_name_finds_its_pipeline_over_grpc_too(server):
    with Client(server.address, api_key="sesame") as client:
        (audio,) = client.speak("1", voice="alloy")
    assert round(audio.samples[0] * 128) == GERMAN
