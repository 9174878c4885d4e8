"""Admission, loading on demand, and choosing among models."""

import asyncio
import itertools
import json
import socket
import threading
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import numpy as np
import psutil
import pytest

from corestage.deployment.blueprint import Blueprint
from corestage.deployment.config import parse_config
from corestage.orchestrator.admission import Admission
from corestage.server.stage import StageHandle
from corestage.wire.limits import Limits
from corestage_stages import Audio, InvalidRequest, Overloaded, Priority, Unavailable
from tests.support.servers import corestage, serve, toy_config, wait_for, with_constants

ENDLESS = {"repeat": 10**9}
CHATS = "".join(f'[stages.{name}]\nplugin = "toy-chat"\nmodel = "{name}-model"\n' for name in "ab")


def stream(cleanup, server, **choices):
    """Speech that has begun, and holds its place until the block ends."""
    chunks = cleanup.enter_context(closing(server.client.speak("word", **choices)))
    next(chunks)
    return chunks


def test_streams_are_admitted_by_their_measured_cost_and_the_rest_queue_or_are_refused():
    heavy = ENDLESS | {"pause": 0.05}  # half of real time
    with serve("[limits]\nqueue = 1\n" + toy_config()) as server, ThreadPoolExecutor() as pool:
        with ExitStack() as cleanup:
            playing = stream(cleanup, server, options=heavy)
            waiting = pool.submit(list, server.client.speak("two words"))
            wait_for(lambda: server.stages()["the-ar"]["queued"] == 1)
            assert server.stages()["the-ar"]["load"] >= 0.5
            with pytest.raises(Overloaded, match=r"'the-ar' is busy.*try again in \d+ s") as caught:
                list(server.client.speak("more"))
            assert caught.value.retry_after >= 1
            assert len(list(server.client.speak("no hurry", priority="background"))) == 2
            assert len(list(itertools.islice(playing, 30))) == 30
            assert not waiting.done()
        assert len(waiting.result()) == 2
        list(server.client.speak("word", options={"repeat": 3000}))  # speech turns out to be cheap
        with ExitStack() as cleanup:
            for _ in range(4):
                stream(cleanup, server, options=ENDLESS)
            assert server.stages()["the-ar"]["active"] == 4


def test_a_full_stage_lets_a_live_request_past_and_ends_a_long_wait():
    config = "[limits]\nqueue_seconds = 0.3\n" + toy_config(extra="max_requests = 1")
    with serve(config) as server, ExitStack() as cleanup:
        stream(cleanup, server, options=ENDLESS, priority="background")
        with pytest.raises(Overloaded, match=r"no room for 0\.3 s"):
            list(server.client.speak("more", priority="background"))
        assert len(list(server.client.speak("urgent", priority="live"))) == 1
        assert [stage.queued for stage in server.client.status()] == [0, 0]


def test_a_lazy_stage_loads_when_used_and_gives_its_memory_back_when_idle():
    with serve(toy_config(extra="lazy = true\nunload_after = 0.05")) as server:
        for pause in (0, 0.04, 0.05, 0.06):  # some of these come just as the stages unload
            time.sleep(pause)
            assert len(list(server.client.speak("two words"))) == 2
            assert server.ready()
        with ExitStack() as cleanup:
            stream(cleanup, server, options=ENDLESS)
            assert all(s.state == "ready" and s.memory_bytes > 1e7 for s in server.client.status())
        wait_for(lambda: not psutil.Process(server.process.pid).children())
        shown = corestage("status", "--server", server.address, "--json").stdout
        found = [
            (s["state"], s["memory_bytes"], s["restarts"]) for s in json.loads(shown)["stages"]
        ]
        assert found == [("unloaded", 0, 0)] * 2
        assert "unloaded" in corestage("status", "--server", server.address).stdout


def test_a_lazy_stage_that_cannot_load_fails_its_request_and_the_health_check():
    with serve(toy_config("toy-unloadable", "lazy = true", kinds=["asr"])) as server:
        with pytest.raises(Unavailable, match="the weights are cursed"):
            list(server.client.transcribe([]))
        assert not server.ready()


def test_models_of_one_kind_are_chosen_by_model_or_stage_name_and_need_no_pipeline():
    with serve(CHATS) as server:
        for model, reply in (("", "a-model "), ("b-model", "b-model "), ("b", "b-model ")):
            assert [piece.text for piece in server.client.chat("Hi", model=model)] == [reply]
        with pytest.raises(InvalidRequest, match="Available: a-model, b-model"):
            list(server.client.chat("Hi", model="c"))


def test_an_option_or_a_choice_can_be_aimed_at_one_stage(toys):
    def eight(**options):
        return round(128 * next(toys.client.speak("8", options=options)).samples[0])

    assert eight(**{"the-ar.language": "de"}) == len("acht")
    assert eight(**{"the-vocoder.language": "de"}) == len("eight")
    with pytest.raises(InvalidRequest, match=r"did you mean 'the-ar\.repeat'"):
        eight(**{"the-ar.repeet": 2})


def test_a_caller_that_leaves_as_it_is_admitted_gives_its_place_back():
    config = parse_config(tomllib.loads(toy_config(extra="max_requests = 1", kinds=["asr"])))

    async def run():
        stage = StageHandle(Blueprint.of(config).stages["the-asr"], "unix:/nowhere", None)
        stage.become("ready")
        admission = Admission(Limits())

        async def request():
            async with admission.admitted([stage], Priority.NORMAL):
                await asyncio.Future()

        for turns in range(4):  # of the loop, between the admission and the cancellation
            async with admission.admitted([stage], Priority.NORMAL):
                waiting = asyncio.create_task(request())
                await asyncio.sleep(0.01)
                assert admission.queued(stage) == 1
            for _ in range(turns):
                await asyncio.sleep(0)
            waiting.cancel()
            await asyncio.wait([waiting], timeout=10)
            assert (waiting.cancelled(), stage.users) == (True, 0)

    asyncio.run(run())


def test_requests_that_are_closed_together_leave_nothing_running():
    body = b'{"input": "a", "options": {"repeat": 1e9, "pause": 0.05}}'
    head = b"POST /v1/audio/speech HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"
    with serve(toy_config()) as server:
        for gap in (0.003, 0.001, 0.0003, 0, 0, 0):
            callers = [socket.create_connection(("127.0.0.1", server.http_port)) for _ in range(8)]
            for caller in callers:
                caller.sendall(head % len(body) + body)
            wait_for(lambda: (ar := server.stages()["the-ar"])["active"] + ar["queued"] == 8)
            for caller in callers:
                caller.close()
                time.sleep(gap)
            wait_for(lambda: not any(s.active or s.queued for s in server.client.status()), 10)


@pytest.mark.parametrize("seconds", [0, 3])
def test_a_live_stream_that_gives_nothing_holds_up_no_speech_on_a_fresh_server(seconds):
    over = threading.Event()

    def microphone():
        yield from [Audio(np.zeros(8000, np.float32), 16_000)] * 2 * seconds
        over.wait(60)

    config = "limits.queue_seconds = 5\n" + toy_config(kinds=("asr", "ar", "vocoder"))
    program = with_constants({"corestage.orchestrator.admission._MEASURING_SECONDS": 0.5})
    with serve(config, program=program) as server, ThreadPoolExecutor() as pool:
        live = server.client.transcribe(microphone(), priority="live", options={"quiet": True})
        hearing = pool.submit(list, live)
        try:
            wait_for(lambda: server.stages()["the-asr"]["active"])
            assert len(list(server.client.speak("two words"))) == 2
            if seconds:
                wait_for(lambda: server.stages()["the-asr"]["load"], 10)
            else:  # nor another listener, for long
                assert list(server.client.transcribe([], priority="live"))
        finally:
            over.set()
        assert hearing.result()[-1].end == seconds
