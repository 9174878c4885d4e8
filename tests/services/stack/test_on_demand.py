"""`load_on_demand`, and the memory budget."""

from queue import Queue

import pytest

from corestage_stages import DeadlineExceeded, InvalidRequest, Text, Unavailable
from tests.support.servers import serve, wait_for, with_constants
from tests.support.toy_downloads import download

pytestmark = pytest.mark.slow  # it waits for room in real time

# A model's two processes take about 100 MB beside its weights, so the budget holds two.
MEGABYTES = 250
CONFIG = "[server]\nload_on_demand = true\nmemory_bytes = 900_000_000\n[limits]\nqueue_seconds = 3"


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    cache = tmp_path_factory.mktemp("hub") / "cache"
    for name in "abc":
        download(cache, name, MEGABYTES)
    return cache


@pytest.fixture(scope="module")
def shared(cache):
    env = {"HF_HUB_CACHE": str(cache), "HF_HUB_OFFLINE": "1"}
    with serve(CONFIG, env=env, program=with_constants({})) as server:
        yield server


@pytest.fixture
def server(shared):
    yield shared
    for model in shared.client.models():
        if model.state != "unloaded":
            shared.client.unload(model.model)


def speak(server, name, **how):
    assert len(list(server.client.speak("two words", model=f"toy/{name}", **how))) == 2


def loaded(server):
    return "".join(m.model[4:] for m in server.client.models() if m.state == "loaded")


def test_the_least_recently_used_idle_model_makes_room_and_a_busy_one_never_does(server):
    assert {model.id for model in server.openai.models.list()} >= {"toy/a", "toy/b", "toy/c"}
    assert loaded(server) == ""
    for name in "aba":
        speak(server, name)
    assert loaded(server) == "ab"
    speak(server, "c")
    assert loaded(server) == "ac"

    texts = {name: Queue() for name in "ac"}
    speeches = [server.client.speak(iter(texts[n].get, None), model=f"toy/{n}") for n in texts]
    for text, speech in zip(texts.values(), speeches, strict=True):
        text.put(Text("one", flush=True))
        next(speech)
    with pytest.raises(Unavailable, match=r"stage 'b' could not be loaded: .*900 MB had no room"):
        speak(server, "b")
    with pytest.raises(DeadlineExceeded):
        speak(server, "b", timeout=0.2)
    wait_for(lambda: not server.stages()["b"]["active"])
    for text, speech in zip(texts.values(), speeches, strict=True):
        text.put("two")
        text.put(None)
        assert len(list(speech)) == 1
    wait_for(lambda: all(s.state in ("ready", "unloaded") for s in server.client.status()))
    assert loaded(server) == "ac"  # no room is made for requests that are over

    assert server.client.unload("toy/a").stopped == ("a", "a-vocoder")
    assert loaded(server) == "c"


def test_a_model_that_was_loaded_by_name_is_not_evicted(server, cache):
    server.client.load("toy/b")
    download(cache, "large", 2 * MEGABYTES)
    with pytest.raises(Unavailable, match="needs about 700 MB, and the models that stay loaded"):
        speak(server, "large")
    assert "b" in loaded(server)


def test_a_model_is_offered_once_it_is_pulled_and_never_downloaded_for_a_request(server, cache):
    with pytest.raises(InvalidRequest, match="model 'toy/new' not found"):
        speak(server, "new")
    download(cache, "new")
    assert server.openai.audio.speech.create(model="toy/new", voice="ada", input="a").content


def test_a_model_that_cannot_load_fails_only_its_own_requests(server, cache):
    download(cache, "unloadable")
    with pytest.raises(Unavailable, match=r"could not be loaded: .*the weights are cursed"):
        speak(server, "unloadable")
    wait_for(lambda: server.stages()["unloadable-vocoder"]["state"] == "unloaded")
    assert server.ready()
