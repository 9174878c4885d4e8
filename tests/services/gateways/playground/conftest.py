import pytest
import soundfile

from corestage_stages import Audio
from tests.support.browser import chromium
from tests.support.playground import WORKSHOP
from tests.support.proxy import proxied
from tests.support.servers import serve


@pytest.fixture(scope="module")  # Playwright's event loop must not outlast these tests
def browser(speech, tmp_path_factory):
    recording = Audio(*soundfile.read(speech / "commands/turn_on_living_room_lamp.wav"))
    with chromium(recording, tmp_path_factory.mktemp("browser")) as browser:
        yield browser


@pytest.fixture(scope="session")
def state_home(tmp_path_factory):
    return tmp_path_factory.mktemp("state")


@pytest.fixture(scope="session")
def workshop(state_home):
    """Toy stages for every view but Draw."""
    folders = {"XDG_STATE_HOME": str(state_home), "HF_HUB_CACHE": str(state_home / "hub")}
    with serve(WORKSHOP, env=folders) as server:
        yield server


@pytest.fixture
def proxy(workshop):
    """The workshop, under a path prefix."""
    with proxied(workshop) as proxy:
        yield proxy
