import pytest

from tests.support.servers import TOY_CHAT, serve, toy_config

CLONER = """
[stages.the-cloner]
model = "cloner"
[pipelines.clone]
stages = ["the-cloner"]
[pipelines.announce]
stages = ["the-cloner"]
options = { the-cloner.voice = "herald" }
[stages.plain-cloner]
model = "cloner"
options = { reference_text = "" }
[pipelines.mimic]
stages = ["the-asr", "the-cloner"]
[pipelines.talk-cloned]
stages = ["the-asr", "the-chat", "the-cloner"]
[pipelines.generate]
stages = ["the-cloner", "the-asr", "the-diffusion"]
"""


@pytest.fixture(scope="session")
def state(tmp_path_factory):
    return tmp_path_factory.mktemp("state")


@pytest.fixture(scope="session")
def cloning(state):
    """A server whose default voice cannot clone, beside one that can, and a recogniser."""
    config = toy_config(kinds=("asr", "ar", "vocoder", "diffusion"), extra="max_requests = 1")
    with serve(config + TOY_CHAT + CLONER, env={"XDG_STATE_HOME": str(state)}) as server:
        yield server


@pytest.fixture(autouse=True)
def folder(state, monkeypatch):
    """Where commands and that server keep voices. Each test starts with none."""
    monkeypatch.setenv("XDG_STATE_HOME", str(state))
    yield (folder := state / "corestage/voices")
    for path in folder.glob("*"):
        path.unlink()
