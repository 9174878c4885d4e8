"""No client is shown gRPC's own words, or where the server keeps its files."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor

import grpc
import httpx2
import pytest
from websockets.sync.client import connect

from corestage import Client
from corestage.wire.status import error_from, explain, status_of
from corestage_stages import (
    CorestageError,
    DeadlineExceeded,
    InvalidRequest,
    Overloaded,
    Unavailable,
)
from tests.support.servers import TOY_CHAT, corestage, free_port, serve, toy_config, wait_for

Code = grpc.StatusCode


def failure(code, details, trailers=()):
    return grpc.aio.AioRpcError(code, grpc.aio.Metadata(), grpc.aio.Metadata(*trailers), details)


@pytest.mark.parametrize(
    ("said", "shown"),
    [
        ("/usr/share/m/model.gguf is damaged", "model.gguf is damaged"),
        ("cannot read '/tmp/My Models/a b.gguf': no", "cannot read 'a b.gguf': no"),
        ("Available: /usr/a/one, /usr/b/two", "Available: one, two"),
        ("/usr/a is not /usr/b/c", "a is not c"),
        ("at unix:/tmp/corestage-x/0", "at unix:0"),
        *((same, same) for same in ("use /v1/audio/speech", "word = /IPA/", "openai/whisper-base")),
        *((same, same) for same in ("see https://host/usr/a/b", "at /properties/a/type")),
    ],
)
def test_a_client_is_told_a_files_name_and_not_its_folders(said, shown):
    assert explain(CorestageError(said)) == shown
    assert status_of(CorestageError(said), private=True)[1] == said


def test_a_long_text_of_slashes_is_explained_in_linear_time():
    for text in ("/tmp/a" * 200_000, " /x" * 200_000, "/tmp/" + "a " * 200_000):
        assert explain(CorestageError(text))  # pytest's timeout is the check


@pytest.mark.parametrize("kind", [CorestageError, InvalidRequest, Unavailable, Overloaded])
def test_our_own_words_arrive_whatever_they_are(kind):
    error = error_from(failure(*status_of(kind("Socket closed; failed to connect"))))
    assert (type(error), str(error)) == (kind, "Socket closed; failed to connect")


@pytest.mark.parametrize(
    ("code", "details", "kind", "words"),
    [
        (Code.UNAVAILABLE, "Cancelling all calls", Unavailable, "the server stopped before"),
        (Code.UNAVAILABLE, "recvmsg:Connection reset by peer", Unavailable, "was cut off"),
        (Code.INTERNAL, "Received RST_STREAM with error code 2", Unavailable, "was cut off"),
        (Code.RESOURCE_EXHAUSTED, "Concurrent RPC limit exceeded!", Overloaded, "too many calls"),
        (Code.UNIMPLEMENTED, "Method not found!", CorestageError, "lacks this call"),
        (Code.UNKNOWN, "Anything that it may say one day", CorestageError, "status UNKNOWN"),
    ],
)
def test_grpcs_words_are_replaced(code, details, kind, words):
    error = error_from(failure(code, details))
    assert type(error) is kind and words in str(error) and details not in str(error)


def test_a_released_servers_words_are_kept_though_it_sends_no_trailer():
    said = "stage 'ar' is restarting; try again shortly"
    assert str(error_from(failure(Code.UNAVAILABLE, said))) == said


def test_a_wrong_address_says_what_is_wrong_with_it(toys):
    for address, cause in (
        (f"127.0.0.1:{free_port()}", "nothing is listening there"),
        (f"127.0.0.1:{toys.http_port}", "that port does not speak gRPC"),
        (f"tls://{toys.address}", "it does not speak TLS"),
    ):
        with Client(address) as client, pytest.raises(Unavailable) as refused:
            client.describe()
        assert str(refused.value) == f"no server answers at {address}: {cause}"


def test_a_deadline_is_named(toys):
    with pytest.raises(DeadlineExceeded, match=r"the deadline passed$"):
        list(toys.client.speak("Tide " * 50, options={"pause": 0.1}, timeout=0.05))


def test_a_stages_path_reaches_no_gateway(toys, tmp_path):
    options = {"the-ar.journal": f"{tmp_path}/gone/journal"}
    cause = "stage 'the-ar': FileNotFoundError: [Errno 2] No such file or directory: 'journal'"
    with pytest.raises(CorestageError) as failed:
        list(toys.client.speak("Tide.", options=options))
    reply = httpx2.post(
        f"{toys.url}/v1/audio/speech",
        json={"input": "Tide.", "options": options},
    )
    assert str(failed.value) == reply.json()["error"]["message"] == cause


def test_a_command_that_runs_its_own_stages_is_told_the_whole_path(tmp_path):
    pipeline = '[pipelines.generate]\nstages = ["the-diffusion"]'
    (config := tmp_path / "c.toml").write_text(toy_config(kinds=["diffusion"]) + pipeline)
    flags = ["--config", config, f"-Ojournal={tmp_path}/gone/journal"]
    assert f"'{tmp_path}/gone/journal'" in corestage("run", "generate", "a", *flags).stderr


def test_a_server_that_stops_tells_its_open_requests_so_itself():
    endless, cause = {"steps": 10**6}, "the server stopped before it was done"
    config = toy_config(kinds=["diffusion"]) + '[pipelines.generate]\nstages = ["the-diffusion"]'
    with serve(config) as server, ThreadPoolExecutor() as threads:
        asked = {"prompt": "heron", "options": endless}
        url = f"{server.url}/v1/images/generations"
        http = threads.submit(httpx2.post, url, json=asked, timeout=60)
        call = threads.submit(server.client.generate, "heron", options=endless)
        wait_for(lambda: server.stages()["the-diffusion"]["active"] == 2)
        server.process.send_signal(signal.SIGINT)
        assert call.exception().__context__.details() == cause  # as any gRPC client sees it
        assert (http.result().status_code, http.result().json()["error"]["message"]) == (503, cause)


def test_closing_a_websocket_is_logged_as_a_success(capfd):
    with serve(toy_config(kinds=("asr", "ar", "vocoder")) + TOY_CHAT) as server:
        for path, said in (("v1/realtime", "session.update"), ("playground/talk", "commit")):
            with connect(f"ws://127.0.0.1:{server.http_port}/{path}") as line:
                line.send(json.dumps({"type": said}))
                line.recv(60)
        wait_for(lambda: not any(stage["active"] for stage in server.stages().values()))
    lines = [line for line in capfd.readouterr().err.splitlines() if "pipeline=talk" in line]
    assert len(lines) == 2 and all("outcome=ok" in line for line in lines), lines
