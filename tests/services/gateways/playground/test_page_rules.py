"""The page's rules: work is not lost or misrepresented, choices last, and errors say what to do."""

import io
import os
import re
import signal

import pytest
import soundfile
from playwright.sync_api import expect

from corestage import Client
from tests.support.browser import PHONE, downloaded, give, opened, part, playground, press, reload
from tests.support.playground import MARKUP, REPLY, STALL, recording
from tests.support.proxy import proxied
from tests.support.servers import TOY_CHAT, serve, toy_config, wait_for
from tests.support.toy_downloads import download
from tests.support.voices import add

pytestmark = pytest.mark.slow  # a browser plays and records in real time

KNOW_KEY = "sessionStorage.setItem('key', 'sesame')"
KEEP_MICROPHONE = """
    const open = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
    navigator.mediaDevices.getUserMedia = async (how) => (window.stream = await open(how));
"""


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    """A server with a key, and a model that is downloaded but not loaded."""
    download(cache := tmp_path_factory.mktemp("hub") / "cache", "pulled", 3)
    config = toy_config(kinds=("asr", "ar", "vocoder")) + TOY_CHAT
    with serve(config, env={"CORESTAGE_API_KEY": "sesame", "HF_HUB_CACHE": str(cache)}) as server:
        yield server


def set_hidden(page, hidden):
    """A headless page is never hidden, so it is only told so."""
    page.evaluate(
        """value => {
            Object.defineProperty(document, "hidden", { value, configurable: true });
            document.dispatchEvent(new Event("visibilitychange"));
        }""",
        hidden,
    )


def test_a_transcript_that_a_restart_cut_off_stays_marked(browser, workshop):
    with playground(browser, workshop) as page:
        view = opened(page, "Transcribe")
        give(part(view, "file"), "whole.wav", recording(1))
        expect(part(view, "status")).to_contain_text("Transcribed")
        give(part(view, "file"), "notes.txt", b"These are not sounds.")
        expect(part(view, "status")).to_contain_text("Choose another file")
        expect(part(view, "title")).to_have_text("whole.wav")

        give(part(view, "file"), "long.wav", recording(1, 1, STALL, *[1] * 17))
        expect(part(view, "status")).to_have_text("Transcribing… 0:02 of 0:20")
        expect(view.get_by_role("progressbar")).to_have_js_property("position", 0.1)
        os.kill(workshop.stages()["scribe"]["pid"], signal.SIGKILL)
        warning = "Incomplete: it was cut off at 0:02 of 0:20."
        expect(part(view, "incomplete")).to_have_text(warning)
        wait_for(lambda: workshop.stages()["scribe"]["restarts"] and workshop.ready())
        with page.expect_response("**/offers"):
            set_hidden(page, False)
        expect(page.locator("#health")).to_have_text("Ready")
        expect(part(view, "status")).to_contain_text("Press Transcribe again")

        press(view, "Previous transcript")
        expect(part(view, "title")).to_have_text("whole.wav")
        expect(part(view, "incomplete")).to_be_hidden()
        press(view, "Previous transcript")
        reload(page)
        expect(part(view, "incomplete")).to_have_text(warning)
        name, text = downloaded(view, "Download text")
        assert (name, text.decode().splitlines()[-1]) == ("long (incomplete).txt", f"[{warning}]")
        press(page, "Forget it")
        expect(part(view, "result")).to_be_hidden()


def test_a_recording_survives_a_lost_server_and_a_failed_upload(browser, workshop, proxy):
    with playground(browser, proxy) as page:
        view = opened(page, "Transcribe")
        press(view, "Dictate")
        expect(view.locator(".segment").first).to_be_visible()
        proxy.go_down()
        expect(part(view, "status")).to_contain_text("You are still being recorded")
        page.keyboard.press("Escape")
        expect(part(view, "incomplete")).to_contain_text("it was cut off")
        press(view, "Transcribe again")
        expect(part(view, "status")).to_contain_text("The server does not answer. Check that")
        proxy.upstream, proxy.refusals = workshop, {"playground/transcribe$": 413}
        reload(page)
        press(view, "Transcribe again")
        expect(part(view, "status")).to_contain_text("raise the proxy's limit on uploads")
        expect(view.locator(".segment").first).to_be_visible()
        proxy.refusals = {}
        opened(page, "Transcribe")
        press(view, "Transcribe again")
        expect(part(view, "status")).to_contain_text("Transcribed")
        expect(part(view, "incomplete")).to_be_hidden()
        samples, rate = soundfile.read(io.BytesIO(downloaded(view, "Save the recording")[1]))
        assert abs(samples).max() > 0.05
        expect(view.locator(".segment")).to_have_count(len(samples) // rate)


def test_speech_stays_until_there_is_new_and_is_marked_when_cut_short(browser, proxy):
    with playground(browser, proxy) as page:
        view = opened(page, "Speak")
        part(view, "text").fill("The first.")
        press(view, "Speak")
        expect(part(view, "status")).to_contain_text("0.2 s of speech")
        part(view, "text").fill("[pause:99s]")
        press(view, "Speak")
        expect(part(view, "status")).to_contain_text("pause may last 60 s")
        assert downloaded(view, "Download")[0] == "The first.wav"
        part(view, "voice").select_option('["slow","ada"]')
        part(view, "text").fill(text := "Say it. " * 2000)
        press(view, "Speak")
        expect(part(view, "time")).to_contain_text(re.compile(r"/ 0:(?!00)"))
        press(view, "Stop")
        expect(part(view, "incomplete")).to_contain_text("you stopped it")
        reload(page)
        expect(part(view, "incomplete")).to_contain_text("you stopped it")
        expect(part(view, "text")).to_have_value(text)
        assert 0 < len(view.locator("s").text_content()) < len(text)
        assert downloaded(view, "Download")[0].endswith(" (incomplete).wav")


def test_a_chat_reply_that_was_cut_off_is_marked_and_can_be_tried_again(browser, workshop, proxy):
    with playground(browser, proxy) as page:
        view = opened(page, "Chat")
        part(view, "model").select_option("slow-chat")
        part(view, "message").fill("Hello.")
        press(view, "Send")
        expect(view.locator(".reply")).to_contain_text("One")
        proxy.go_down()
        expect(view.locator(".reply .warning")).to_have_text("Incomplete: it was cut off.")
        press(view, "Try again")
        expect(part(view, "status")).to_contain_text("The server does not answer")
        expect(view.locator(".reply")).to_contain_text("One")
        proxy.upstream = workshop
        part(view, "model").select_option("chatter")
        press(view, "Try again")
        expect(view.locator(".question, .reply")).to_have_text(["Hello.", REPLY])


def test_a_conversation_is_ended_from_any_tab_and_marks_what_was_not_heard(
    browser, workshop, proxy
):
    with playground(browser, proxy, KEEP_MICROPHONE, viewport=PHONE) as page:
        view, log = opened(page, "Talk"), page.locator("#talk [role=log]")
        press(view, "Start talking")
        expect(log.locator(".question").first).to_contain_text("This is second 0.")
        expect(log.locator(".reply").first).to_have_text(REPLY)
        assert page.evaluate("stream.getTracks()[0].getSettings().echoCancellation")
        # In one step, as a slow machine could otherwise let the reply end first.
        view.get_by_label("Or type").fill(MARKUP)
        page.evaluate(
            """() => new MutationObserver(() => {
                if (talk.textContent.split("One two").length < 3) return;
                document.getElementById("speak-tab").click();
                if (!microphone.hidden) microphone.querySelector("button").click();
            }).observe(talk, { childList: true, subtree: true })"""
        )
        page.keyboard.press("Enter")
        expect(page.locator("#microphone")).to_be_hidden()
        assert not page.evaluate("stream.active")
        expect(log.locator(".question", has_text=MARKUP)).to_have_count(1)
        expect(log.locator(".reply").last.locator("s")).to_contain_text("One two")
        expect(log.locator("small").last).to_contain_text("were not heard")
        expect(log.locator("img, b")).to_have_count(0)
        wait_for(lambda: not workshop.stages()["chat"]["active"])


def test_a_live_microphone_and_the_status_stay_in_view_on_every_tab(browser, proxy):
    with playground(browser, proxy, KEEP_MICROPHONE, viewport=PHONE) as page:
        press(opened(page, "Transcribe"), "Dictate")
        expect(page.locator("#transcribe .segment").first).to_be_attached()
        status = part(page.locator("#transcribe"), "status")
        page.evaluate("scrollTo(0, transcribe.querySelector('.segments').offsetTop - 150)")
        expect(status).to_be_in_viewport(ratio=1)
        assert status.bounding_box()["y"] >= page.get_by_role("banner").bounding_box()["height"] - 1
        for tab in ("Speak", "Chat", "Draw", "Models", "Talk"):
            view = opened(page, tab)
            page.evaluate("scrollTo(0, document.body.scrollHeight)")
            expect(page.locator("#health")).to_be_in_viewport(ratio=1)
            expect(page.locator("#microphone button")).to_be_in_viewport(ratio=1)
        page.evaluate("window.dictated = stream")
        press(view, "Start talking")  # which takes the microphone over
        expect(page.locator("#microphone")).to_contain_text("Talking")
        expect(status).to_contain_text("Dictated 0:")
        opened(page, "Chat")
        press(page, "Turn off the microphone")
        expect(page.locator("#microphone")).to_be_hidden()
        assert not page.evaluate("stream.active || dictated.active")


def test_the_tab_and_voice_outlast_a_reload_a_failed_poll_and_a_restart(
    browser, workshop, proxy, state_home, monkeypatch, locked
):
    monkeypatch.setenv("XDG_STATE_HOME", str(state_home))
    with playground(browser, proxy, KNOW_KEY) as page:
        voice = part(opened(page, "Speak"), "voice")
        set_hidden(page, True)
        add("<b>Zoë</b>", "--language", "de")
        set_hidden(page, False)
        voice.select_option(label="<b>Zoë</b> · German")
        opened(page, "Chat")
        page.reload()
        chosen = page.locator("[data-part=voice] option:checked")
        expect(page.get_by_role("tab", selected=True)).to_have_text("Chat")
        expect(chosen).to_have_text("<b>Zoë</b> · German")

        proxy.refusals = {"": 502}
        expect(page.locator("#health")).to_have_text("No answer")
        expect(page.get_by_role("alert")).to_contain_text("A proxy answered in the server's place")
        expect(chosen).to_have_text("<b>Zoë</b> · German")
        proxy.upstream, proxy.refusals = locked, {}  # it comes back without the model that clones
        expect(chosen).to_contain_text("ada")
        proxy.go_down()
        expect(page.get_by_role("alert")).to_contain_text("Check that corestage serve is running")
        proxy.upstream = workshop
        expect(chosen).to_have_text("<b>Zoë</b> · German")
        expect(page.get_by_role("alert")).to_be_empty()
        expect(page.get_by_role("tab", selected=True)).to_have_text("Chat")
        press(view := opened(page, "Speak"), "Speak")
        expect(part(view, "status")).to_contain_text("1.0 s of speech")


def test_a_refused_microphone_and_a_proxys_pages_are_explained_where_they_happen(browser, proxy):
    with playground(browser, proxy, permissions=[]) as page:
        for tab, button in (("Talk", "Start talking"), ("Transcribe", "Dictate")):
            press(view := opened(page, tab), button)
            expect(part(view, "status")).to_contain_text("Allow it beside the address")
            expect(page.locator("#microphone")).to_be_hidden()
        page.context.grant_permissions(["microphone"])
        proxy.refusals = {r"playground/talk\?": 400, "v1/chat": 200}
        press(view := opened(page, "Talk"), "Start talking")
        expect(part(view, "status")).to_contain_text("any proxy before it passes WebSockets")
        expect(page.locator("#microphone")).to_be_hidden()
        part(view := opened(page, "Chat"), "message").fill("Hello.")
        press(view, "Send")
        expect(part(view, "status")).to_contain_text("Reload the page to sign in again")
        expect(view.locator(".question")).to_have_text("Hello.")


def test_a_key_may_be_pasted_in_curly_quotes_and_a_wrong_one_locks_nothing(browser, locked):
    stored_before = "sessionStorage.setItem('key', '“stale”')"
    with proxied(locked) as proxy, playground(browser, proxy, stored_before) as page:
        expect(page.locator("#health")).to_have_text("Locked")
        for key, complaint in (("ses“ame", "the character “"), ("guess", "does not accept")):
            page.get_by_label("API key").fill(key)
            page.keyboard.press("Enter")
            expect(page.locator("#unlock [role=status]")).to_contain_text(complaint)
        page.get_by_label("API key").fill(" “sesame”\u200b")
        page.keyboard.press("Enter")
        press(view := opened(page, "Talk"), "Start talking")
        expect(view.locator(".reply").first).to_contain_text("chatter")


def test_models_are_listed_loaded_and_unloaded_and_the_other_tabs_follow(browser, locked):
    with (
        proxied(locked) as proxy,
        playground(browser, proxy, KNOW_KEY) as page,
    ):
        view, pulled_voices = opened(page, "Models"), page.locator("optgroup[label='toy/pulled']")
        row = view.get_by_role("listitem").filter(has_text="toy/pulled")
        expect(row).to_contain_text("Speech · 3 MB on diskNot loaded")
        proxy.refusals = {"playground/models/load": 504}
        press(row, "Load toy/pulled")
        expect(row.get_by_role("status")).to_contain_text("(HTTP 504)")
        proxy.refusals = {}
        page.keyboard.press("Enter")
        expect(row).to_contain_text("in memoryLoaded")
        expect(pulled_voices).to_be_attached()

        set_hidden(page, True)
        with Client(locked.address, api_key="sesame") as client:
            client.unload("toy/pulled")
        set_hidden(page, False)
        expect(pulled_voices).not_to_be_attached()
        expect(row).to_contain_text("Not loaded")

        press(view, "Unload chatter")
        expect(chat := opened(page, "Chat")).to_contain_text("It downloads about 270 MB.")
        press(chat, "Copy the command")
        expect(chat).to_contain_text("Copied.")
        model = "HuggingFaceTB/SmolLM2-135M-Instruct"
        command = f"corestage pull {model} &&\ncorestage load {model} --server {locked.address}"
        assert page.evaluate("navigator.clipboard.readText()") == command
        expect(opened(page, "Talk")).to_contain_text(f"corestage load {model}")
        press(opened(page, "Models"), "Load chatter")
        expect(opened(page, "Chat").get_by_role("button", name="Send")).to_be_visible()
