"""Logs, metrics and draining."""

import json
import logging
import signal
import socket

import httpx2
import pytest

from corestage.monitoring import logs
from corestage_stages import CorestageError, InvalidRequest, Unavailable
from tests.support.servers import TOY_CHAT, corestage, serve, toy_config, wait_for, with_constants


def test_one_id_names_a_request_in_every_process_and_no_text_or_key_is_logged(capfd):
    config = toy_config(kinds=("asr", "ar", "vocoder")) + TOY_CHAT
    variables = {"CORESTAGE_API_KEY": "secret-key", "CORESTAGE_LOG_FORMAT": "json"}
    with serve(config, env=variables) as server:
        speak = {"url": f"{server.url}/v1/audio/speech", "json": {"input": "a secret plan"}}
        key = {"authorization": "Bearer secret-key"}
        assert httpx2.post(**speak, headers=key | {"x-request-id": "mine-1"}).is_success
        made_up = httpx2.post(**speak, headers=key).headers["x-request-id"]
        assert httpx2.post(**speak, headers={"authorization": "Bearer secret-guess"}).is_error
        speak["json"]["options"] = {"repeat": "secret"}
        assert "secret" in httpx2.post(**speak, headers=key | {"x-request-id": "bad"}).text
    log = capfd.readouterr().err
    assert "secret" not in log
    lines = [json.loads(line) for line in log.splitlines() if "request_id" in line]
    assert 401 in [line.get("status") for line in lines]
    for id in ("mine-1", made_up):
        own = {(line.get("stage"), line["outcome"]) for line in lines if line["request_id"] == id}
        assert own == {(None, "ok"), ("the-ar", "ok"), ("the-vocoder", "ok")}
    blamed = [line.get("failed_stage") for line in lines if line["request_id"] == "bad"]
    assert "the-ar" in blamed
    assert {"request_id": "bad", "stage": "the-ar", "outcome": "InvalidRequest"}.items() in [
        {key: line.get(key) for key in ("request_id", "stage", "outcome")}.items() for line in lines
    ]


@pytest.mark.parametrize("form", ["text", "json"])
def test_a_traceback_is_logged_without_its_message(form):
    word = "".join(reversed("terces"))
    with pytest.raises(KeyError) as caught:
        {}[word]
    record = logging.makeLogRecord({"msg": "failed", "exc_info": (KeyError, caught.value, None)})
    line = logs._Formatter("ar", form).format(record)
    assert ("KeyError" in line, "test_operation.py" in line, word in line) == (True, True, False)


def test_a_request_id_cannot_forge_a_log_line(toys):
    with pytest.raises(InvalidRequest, match="request id"):
        list(toys.client.speak("a", request_id="x\nrequest request_id=y"))


def test_metrics_count_each_stages_work_errors_and_restarts():
    with serve(toy_config()) as server:
        list(server.client.speak("a b c d", options={"pause": 0.05}))
        for fault in ("ar:raise", "ar:exit"):
            with pytest.raises(CorestageError):
                list(server.client.speak("a b c d", options={"fault": fault}))
        wait_for(lambda: server.metrics()["restarts_total", "the-ar"] and server.ready())
        seen = server.metrics()
    assert seen["requests_total", "the-ar"] == seen["requests_total", "the-vocoder"] == 3
    assert seen["errors_total", "INTERNAL", "the-ar"] == 1
    assert (seen["restarts_total", "the-ar"], seen["restarts_total", "the-vocoder"]) == (1, 0)
    assert (seen["up", "the-ar"], seen["queued_requests", "the-ar"]) == (1, 0)
    assert seen["first_output_seconds_count", "the-ar"] >= 2
    assert seen["real_time_factor_count", "the-ar"] == 1
    assert seen["real_time_factor_sum", "the-ar"] >= 0.5  # it sleeps for half of the audio's length


def test_sigterm_refuses_new_requests_and_lets_open_ones_and_uploads_finish():
    body = b'{"input": "a b"}'
    head = b"POST /v1/audio/speech HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\n"
    with (
        serve(toy_config()) as server,
        socket.create_connection(("127.0.0.1", server.http_port)) as upload,
    ):
        assert corestage("health", "--server", server.address).returncode == 0
        next(speech := server.client.speak("word " * 200))
        upload.sendall(head + b"Content-Length: %d\r\n\r\n" % len(body))
        assert b"100 Continue" in upload.recv(100)
        server.process.terminate()
        wait_for(lambda: server.get("/health")[0] == 503)
        assert corestage("health", "--server", server.address).returncode == 1
        with pytest.raises(Unavailable, match="shutting down"):
            list(server.client.speak("late"))
        assert len(list(speech)) == 199
        wait_for(lambda: not server.stages()["the-ar"]["active"])  # only the upload is left
        upload.sendall(body)
        reply = upload.makefile("rb").read()
        assert (reply[:12], reply[-5:]) == (b"HTTP/1.1 200", b"0\r\n\r\n")
        assert server.process.wait(60) == 0


@pytest.mark.parametrize(("seconds", "then"), [(0.2, None), (3600, signal.SIGTERM)])
def test_draining_ends_at_its_limit_or_a_second_signal(seconds, then):
    program = with_constants({"corestage.stack.stack._STATUS_GRACE": 0.3})
    with serve(f"server.drain_seconds = {seconds}\n" + toy_config(), program=program) as server:
        next(speech := server.client.speak("word", options={"repeat": 1e9}))
        server.process.terminate()
        if then:
            wait_for(lambda: server.get("/health")[0] == 503)
            server.process.send_signal(then)
        assert server.process.wait(60) == 0
        with pytest.raises(Unavailable):
            list(speech)
