"""The playground in Chromium. Screenshots are left in `build/screenshots`."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.browser import chromium, playground
from tests.support.servers import STARTER, TOY_CHAT, serve, toy_config, wait_for
from tests.support.voices import add

SCREENSHOTS = Path("build/screenshots")
WIDE, PHONE = {"width": 1120, "height": 640}, {"width": 340, "height": 720}

pytestmark = pytest.mark.slow  # a browser plays and records in real time


@pytest.fixture(scope="module")
def browser(question, tmp_path_factory):
    with chromium(question, tmp_path_factory.mktemp("browser")) as browser:
        yield browser


def opened(page, tab):
    expect(page.locator("#health")).to_have_text("Ready")
    page.get_by_role("tab", name=tab).click()
    return page.get_by_role("tabpanel", name=tab)


def shoot(page, name):
    page.screenshot(path=SCREENSHOTS / f"{name}.png", full_page=True)


def test_typed_text_is_spoken_by_keyboard_alone(browser, starter):
    with playground(browser, starter, viewport=WIDE) as page:
        expect(page.locator("#health")).to_have_text("Ready")
        for key in ("Tab", "ArrowLeft", "ArrowRight", "Tab", "Control+Enter"):
            page.keyboard.press(key)
        status = page.locator("#speak [role=status]")
        expect(status).to_have_text(re.compile(r"First audio after \d+ ms\. [4-9]\.\d s of speech"))
        shoot(page, "speak")
        expect(page.get_by_role("button", name="Stop")).to_be_disabled()  # it has been played
        page.keyboard.press("Control+a")
        page.keyboard.type("[pause:99s]")
        page.keyboard.press("Control+Enter")
        expect(status).to_contain_text("a pause may last 60 s")


def test_a_stored_voice_is_offered_as_text_and_spoken(browser, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    config = toy_config() + '[stages.cloner]\nmodel = "cloner"'
    with serve(config, env={"XDG_STATE_HOME": str(tmp_path)}) as server:
        add("<b>Zoë</b>")
        with playground(browser, server) as page:
            panel = opened(page, "Speak")
            panel.get_by_label("Voice").select_option(label="<b>Zoë</b>")
            panel.get_by_role("button", name="Speak").click()
            expect(panel.get_by_role("status")).to_contain_text("1.0 s of speech")


def test_a_dropped_file_and_the_microphone_are_transcribed(browser, starter):
    asked = {"model": "", "voice": "", "input": "The kettle is on.", "extra_body": {"seed": 1}}
    file = starter.openai.audio.speech.create(**asked).read()
    with playground(browser, starter, viewport=WIDE) as page:
        panel = opened(page, "Transcribe")
        dragged = page.evaluate_handle(
            """bytes => {
                const dragged = new DataTransfer();
                dragged.items.add(new File([new Uint8Array(bytes)], "a.mp3"));
                return dragged;
            }""",
            list(file),
        )
        panel.locator(".drop").dispatch_event("drop", {"dataTransfer": dragged})
        expect(panel.get_by_role("log")).to_contain_text("is on")
        panel.get_by_role("button", name="Record", exact=True).click()
        expect(panel.get_by_role("status")).to_have_text("Recording…")
        page.wait_for_timeout(5000)
        panel.get_by_role("button", name="Finish").click()
        expect(panel.get_by_role("log")).to_contain_text("capital of France")
        shoot(page, "transcribe")


def test_a_conversation_is_held_with_echo_cancellation(browser):
    options = "[pipelines.talk.options]"
    greedy = STARTER.replace(options, f"{options}\nchat.temperature = 0")
    with (
        serve(greedy) as server,
        playground(browser, server, viewport=WIDE, color_scheme="dark") as page,
    ):
        page.evaluate(
            """() => {
                const open = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
                navigator.mediaDevices.getUserMedia = async how => window.heard = await open(how);
            }"""
        )
        panel = opened(page, "Talk")
        panel.get_by_role("button", name="Start talking").click()
        expect(panel.locator(".question").first).to_contain_text("capital of France")
        expect(panel.locator(".reply").first).to_contain_text("Paris")
        expect(panel.locator("small").first).to_contain_text("piper-vocoder")
        shoot(page, "talk")
        assert page.evaluate("() => heard.getTracks()[0].getSettings().echoCancellation")
        panel.get_by_role("button", name="End").click()
        assert not page.evaluate("() => heard.active")
        wait_for(lambda: not server.stages()["chat"]["active"])


def test_model_output_stays_text(browser):
    markup = "<img/src=x/onerror=alert(1)><b>bold</b>"
    config = toy_config(kinds=("asr", "ar", "vocoder")) + TOY_CHAT.replace("chatter", markup)
    with serve(config) as server, playground(browser, server) as page:
        panel = opened(page, "Talk")
        panel.get_by_role("button", name="Start talking").click()
        expect(panel.locator(".reply").first).to_contain_text(markup)
        panel.get_by_label("Or type").fill(markup)
        panel.get_by_label("Or type").press("Enter")
        expect(panel.locator(".question", has_text=markup)).to_have_count(1)
        expect(panel.locator(".question:has-text('bold') ~ .reply").first).to_contain_text(markup)
        expect(panel.locator("img, b")).to_have_count(0)


def test_a_picture_shows_previews_and_can_be_cancelled(browser, studio):
    with playground(browser, studio, viewport=WIDE) as page:
        panel = opened(page, "Draw")
        expect(panel.get_by_label("Model")).to_have_text("klein")
        panel.get_by_label("Size").select_option("256x256")
        panel.get_by_label("Steps", exact=True).fill("1000")
        panel.get_by_role("button", name="Draw").click()
        expect(panel.locator("img")).to_have_attribute("src", re.compile("^data:image/jpeg"))
        expect(page.locator("#cores .working")).to_contain_text("klein")
        shoot(page, "draw")
        panel.get_by_role("button", name="Cancel").click()
        expect(panel.get_by_role("status")).to_have_text("Stopped.")
        expect(page.locator("#cores .working")).to_have_count(0)
        panel.get_by_label("Steps", exact=True).fill("")
        panel.get_by_role("button", name="Draw").click()
        expect(panel.get_by_role("link", name="Save")).to_be_visible()
        expect(panel.locator("img")).to_have_js_property("naturalWidth", 256)


def test_it_fits_a_phone_and_maps_the_cores(browser, starter):
    with playground(browser, starter, viewport=PHONE, color_scheme="dark") as page:
        for tab in ("Draw", "Talk", "Transcribe", "Speak"):
            opened(page, tab)
            assert page.evaluate("() => document.documentElement.scrollWidth") == PHONE["width"]
        expect(page.locator("#generate [role=status]")).to_contain_text("no picture model")
        expect(page.locator("body")).to_have_css("background-color", "rgb(16, 21, 20)")
        for row, stage in zip(
            page.locator("#cores li").all(), starter.stages().values(), strict=True
        ):
            expect(row.locator(".held")).to_have_text(list(map(str, stage["cpus"])))
        shoot(page, "phone")


def test_it_asks_for_the_key_and_then_uses_it(browser):
    config = toy_config(kinds=("asr", "ar", "vocoder")) + TOY_CHAT
    with (
        serve(config, env={"CORESTAGE_API_KEY": "sesame"}) as server,
        playground(browser, server) as page,
    ):
        for key, state in (("guess", "Wrong key"), ("sesame", "Ready")):
            page.get_by_label("API key").fill(key)
            page.keyboard.press("Enter")
            expect(page.locator("#health")).to_have_text(state)
        opened(page, "Talk").get_by_role("button", name="Start talking").click()
        expect(page.locator(".reply").first).to_contain_text("chatter")
