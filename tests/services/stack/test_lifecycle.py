"""Loading, unloading and reloading on a running server."""

import asyncio
import os
import signal
from queue import Queue

import httpx2
import psutil
import pytest

from corestage import AsyncClient, StageChanges
from corestage_stages import InvalidRequest, Overloaded, Text, Unavailable
from tests.support.servers import corestage, serve, toy_config, wait_for
from tests.support.toy_downloads import download

CONFIG = toy_config(kinds=("asr", "ar", "vocoder"), extra=f"cpus = {min(os.sched_getaffinity(0))}")
CHANGED = CONFIG.replace('kind = "ar"', 'kind = "ar"\noptions = { repeat = 2 }')


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    cache = tmp_path_factory.mktemp("hub") / "cache"
    download(cache, "pulled", 1)
    origins = 'server.cors_origins = ["https://friend.example"]\n'
    # A download would fail here, and so show in the error.
    with serve(origins + CONFIG, env={"HF_HUB_CACHE": str(cache), "HF_HUB_OFFLINE": "1"}) as server:
        server.rewrite = lambda config: server.config.write_text(origins + config)
        yield server


@pytest.fixture
def server(shared):
    yield shared
    shared.rewrite(CONFIG)
    shared.client.reload()
    wait_for(lambda: len(shared.client.status()) == 3)
    assert {child.pid for child in psutil.Process(shared.process.pid).children()} == set(
        pids(shared).values()
    )


def pids(server):
    return {stage.name: stage.pid for stage in server.client.status()}


def chunks(server, **choices):
    return len(list(server.client.speak("two words", **choices)))


def open_request(server, **choices):
    """Its speech, which has begun, and the queue that its text comes from."""
    text = Queue()
    speech = server.client.speak(iter(text.get, None), **choices)
    text.put(Text("one", flush=True))
    next(speech)
    return speech, text


def test_a_model_is_loaded_used_and_unloaded_and_no_other_stage_is_touched(server):
    before, at = pids(server), ("--server", server.address)
    with pytest.raises(InvalidRequest, match="model 'toy/pulled' not found"):
        chunks(server, model="toy/pulled")
    loaded = corestage("load", "toy/pulled", *at)
    assert loaded.stdout == "toy/pulled is loaded: started pulled, pulled-vocoder\n"
    assert server.client.load("toy/pulled") == StageChanges()
    assert chunks(server, model="toy/pulled") == 2
    assert server.openai.audio.speech.create(model="toy/pulled", voice="ada", input="a").content
    row = corestage("status", *at).stdout.splitlines()[-1]
    assert row.split()[:4] == ["pulled-vocoder", "vocoder", "toy/pulled", "ready"]

    speech, text = open_request(server, model="toy/pulled")
    unloaded = corestage("unload", "pulled", *at)
    assert unloaded.stdout == "pulled is unloaded: stopped pulled, pulled-vocoder\n"
    assert server.stages()["pulled"]["state"] == "draining"
    with pytest.raises(InvalidRequest, match="not found"):
        chunks(server, model="toy/pulled")
    text.put("and three more")
    text.put(None)
    assert len(list(speech)) == 3
    wait_for(lambda: pids(server) == before)


@pytest.mark.parametrize(
    ("model", "precision", "error", "message"),
    [
        ("openai/whisper-tiny", "", Unavailable, "not downloaded; run `corestage pull openai/"),
        ("nothing", "", InvalidRequest, "found no file, folder or plugin"),
        (" ", "", InvalidRequest, "name a model"),
        ("toy\0", "", InvalidRequest, "not the name of a model"),
        ("a/" + "b" * 300, "", InvalidRequest, "not the name of a model"),
        ("toy-two", "int3", InvalidRequest, "precision 'int3' not found"),
        ("toy", "int8", InvalidRequest, "the config has toy in float32"),
        ("toy-unloadable", "", Unavailable, "failed to start: RuntimeError: the weights are"),
    ],
)
def test_a_load_that_fails_says_why_and_changes_nothing(server, model, precision, error, message):
    before = pids(server)
    with pytest.raises(error, match=message):
        server.client.load(model, precision=precision)
    assert pids(server) == before
    assert server.ready()


def test_a_reload_replaces_only_what_changed_and_open_requests_finish_on_the_old(server):
    before = pids(server)
    speech, text = open_request(server)
    server.rewrite(CHANGED + '[voices]\nalloy = "uwe"\n[limits]\ntext_characters = 20')
    reloaded = corestage("reload", "--server", server.address)
    assert reloaded.stdout == "the config is reloaded: replaced the-ar\n"
    assert [name for name, pid in pids(server).items() if pid != before[name]] == ["the-ar"]
    assert chunks(server, voice="alloy") == 4
    assert server.metrics()["up", "the-ar"] == 1
    with pytest.raises(Overloaded, match="text_characters = 20"):
        list(server.client.speak("word " * 5))
    text.put("and three more")
    text.put(None)
    assert len(list(speech)) == 3
    wait_for(lambda: not psutil.pid_exists(before["the-ar"]))


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("[stages", "config.toml: Expected"),
        (CHANGED + "[pipelines.more]\nstages = ['the-arr']", "did you mean 'the-ar'"),
        ("server.keep_jobs_hours = 1\n" + CHANGED, "only a restart can change server.keep_jobs"),
        (CHANGED + "[limits]\nstreams = 5", "only a restart can change limits.streams"),
        (CHANGED + "[stages.more]\nmodel = 'toy-unloadable'", "the weights are cursed"),
        (None, "cannot read .*config.toml: No such file"),
    ],
)
def test_a_bad_config_changes_nothing_and_says_why(server, config, message):
    before = pids(server)
    server.rewrite(config) if config else server.config.unlink()
    with pytest.raises((InvalidRequest, Unavailable), match=message):
        server.client.reload()
    assert (pids(server), chunks(server)) == (before, 2)


def test_a_slow_reload_holds_up_no_request_and_is_undone_if_its_caller_leaves(server, tmp_path):
    before = pids(server)
    server.rewrite(f"{CONFIG}[stages.cold]\nplugin = 'toy'\nkind = 'asr'\nmodel = '{tmp_path}'")

    async def reload_and_leave():
        async with AsyncClient(server.address) as client:
            reloading = asyncio.create_task(client.reload())
            await asyncio.to_thread(wait_for, (tmp_path / "asr.warming").exists)
            assert (await client.models())[1].state == "loading"
            assert await client.ready()
            assert len([audio async for audio in client.speak("two words")]) == 2
            reloading.cancel()

    asyncio.run(reload_and_leave())
    wait_for(lambda: pids(server) == before)


def test_sighup_reloads_and_a_bad_file_is_only_logged(capfd):
    with serve(toy_config(kinds=["asr"])) as server:
        server.config.write_text("[stages")
        server.process.send_signal(signal.SIGHUP)
        log = []
        wait_for(
            lambda: log.append(capfd.readouterr().err) or "nothing has changed" in "".join(log)
        )
        server.config.write_text(toy_config(kinds=["asr"]).replace("transcribe", "listen"))
        server.process.send_signal(signal.SIGHUP)
        wait_for(lambda: "listen" in server.client.describe().pipelines)


def test_the_configs_own_model_goes_with_its_pipelines_and_comes_back_with_them(server):
    pipelines = server.client.describe().pipelines
    assert server.client.unload("toy").stopped == ("the-asr", "the-ar", "the-vocoder")
    assert (pids(server), server.ready()) == ({}, True)
    with pytest.raises(InvalidRequest, match=r"no pipeline can speak; .*`corestage load`"):
        chunks(server)
    refusal = httpx2.post(f"{server.url}/v1/audio/speech", json={"input": "a"})
    assert (refusal.status_code, "`corestage load`" in refusal.text) == (404, True)
    talk = httpx2.get(f"{server.url}/playground/offers").json()["missing"]["talk"]
    assert (talk["bytes"], talk["command"].count("corestage load")) == (624_000_000, 3)
    with pytest.raises(InvalidRequest, match="model 'toy' not found"):
        server.client.unload("toy")
    server.client.load("the-ar")
    assert (server.client.describe().pipelines, chunks(server)) == (pipelines, 2)


def test_a_voice_or_half_a_name_is_refused_with_the_name_to_use(server):
    with pytest.raises(InvalidRequest, match=r"uwe is a voice of stage 'the-\w+'; unload that"):
        server.client.unload("uwe")
    with pytest.raises(InvalidRequest, match="whole name: toy/pulled"):
        server.client.load("pulled")


def test_the_page_lists_loads_and_unloads(server):
    url, model = f"{server.url}/playground/models", {"model": "toy/pulled"}
    page = {"origin": server.url, "sec-fetch-site": "same-origin"}

    def listed():
        return httpx2.get(url).json()["models"][-1]

    idle = {"job": "speak", "state": "unloaded", "size_bytes": 1_000_002, "memory_bytes": 0}
    assert listed() == model | idle | {"stages": []}
    loaded = httpx2.post(f"{url}/load", json=model, headers=page, timeout=None).json()
    assert loaded == {"started": ["pulled", "pulled-vocoder"], "stopped": []}
    assert (listed()["state"], listed()["memory_bytes"] > 10**7) == ("loaded", True)
    unloading = [httpx2.post(f"{url}/unload", json=model, timeout=None) for _ in range(2)]
    assert [reply.status_code for reply in unloading] == [200, 404]


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        ({"headers": {"origin": "https://friend.example"}}, 403),
        ({"headers": {"origin": "https://stranger.example"}}, 403),
        ({"headers": {"origin": "null"}}, 403),
        ({"headers": {"sec-fetch-site": "same-site"}}, 403),
        ({"headers": {"x-forwarded-for": "192.0.2.1"}}, 403),
        ({"headers": {"forwarded": "for=192.0.2.1"}}, 403),
        ({"headers": {"content-type": "text/plain"}}, 400),
        ({"json": ["toy"]}, 400),
        ({"json": {"model": 5}}, 400),
        ({"json": {"model": "toy", "force": "yes"}}, 400),
    ],
)
def test_no_other_page_or_remote_caller_changes_the_models(server, sent, status):
    for route in ("load", "unload"):
        url = f"{server.url}/playground/models/{route}"
        assert httpx2.post(url, **{"json": {"model": "toy"}} | sent).status_code == status
    assert len(pids(server)) == 3
