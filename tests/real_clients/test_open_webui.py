"""Open WebUI in Chromium, with the settings that docs/integrations.md gives."""

import re
from pathlib import Path

import httpx2
import pytest
from playwright.sync_api import expect

from corestage import Client
from corestage.bench.conversation import recorded
from tests.support.browser import chromium
from tests.support.servers import STARTER, free_port, running, serve, wait_for

DOCS = Path(__file__).parents[2] / "docs/integrations.md"
KEY = "sesame"
# It is to reach nothing but our server, load no model of its own, ask for no login, and not sample.
ALONE = {
    "OFFLINE_MODE": "true",
    "ANONYMIZED_TELEMETRY": "false",
    "DEFAULT_MODEL_PARAMS": '{"temperature": 0}',
    "DO_NOT_TRACK": "true",
    "ENABLE_OLLAMA_API": "false",
    "ENABLE_COMMUNITY_SHARING": "false",
    "RAG_EMBEDDING_ENGINE": "openai",
    "WEBUI_AUTH": "false",
    "WEBUI_SECRET_KEY": "for this test alone, and long enough",
}
pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module")
def server():
    config = STARTER.replace("[server]", "[server]\npublic_voice_lists = true")
    with serve(config, env={"CORESTAGE_API_KEY": KEY}) as server:
        yield server


@pytest.fixture(scope="module")
def webui(server, environments, tmp_path_factory):
    documented = {
        name: KEY if value == "KEY" else value.replace("http://HOST:8000", server.url)
        for name, value in re.findall(r"^([A-Z_]+)=(\S+)$", DOCS.read_text(), re.MULTILINE)
    }
    url = f"http://127.0.0.1:{(port := free_port())}"
    command = [environments / "open-webui/bin/open-webui", "serve", "--host=127.0.0.1"]
    data = {"DATA_DIR": str(tmp_path_factory.mktemp("open-webui"))}

    def answers():
        assert process.poll() is None, "Open WebUI has exited"
        try:
            return httpx2.get(f"{url}/health").is_success
        except httpx2.TransportError:
            return False

    with running([*command, f"--port={port}"], **documented, **ALONE, **data) as process:
        wait_for(answers, seconds=600)
        yield url


@pytest.fixture(scope="module")
def page(server, webui, tmp_path_factory):
    with Client(server.address, api_key=KEY) as client:
        question = recorded(client, "Please tell me what the capital of France is called.")
    with chromium(question, tmp_path_factory.mktemp("browser")) as browser:
        page = browser.new_page(permissions=["microphone"])
        page.set_default_timeout(400_000)
        page.goto(webui)
        page.get_by_role("button", name="Okay, Let's Go!").click()
        yield page


def test_the_voices_on_offer_are_ours(server, page, webui):
    page.goto(f"{webui}/?settings=audio")
    offered = page.locator("#voice-list option")
    ours = [voice["id"] for voice in server.get("/v1/audio/voices")[1]["voices"]]
    expect(offered).to_have_text(ours)


def test_a_dictated_question_is_answered_and_read_aloud(page, webui):
    page.goto(webui)
    page.locator("#voice-input-button").click()
    page.wait_for_timeout(7000)  # while the microphone plays the question
    page.locator("#confirm-recording-button").click()
    expect(page.locator("#chat-input")).to_contain_text("capital of France")

    page.locator("#send-message-button").click()
    speak = page.get_by_role("button", name="Read Aloud")
    speak.wait_for()
    expect(page.locator("#response-message-model-name")).to_contain_text("SmolLM2")
    expect(page.locator("#response-content-container")).to_contain_text("Paris")

    with page.expect_response("**/api/v1/audio/speech") as spoken:
        speak.click()
    assert spoken.value.ok
    page.wait_for_function("document.querySelector('#audioElement').currentTime > 0.5")
