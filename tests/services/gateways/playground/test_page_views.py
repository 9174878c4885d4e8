"""Each view's main path, in Chromium, behind a proxy with a path prefix."""

import io
import json
import re
from pathlib import Path

import pytest
import soundfile
from playwright.sync_api import expect

from tests.support.browser import (
    PHONE,
    WIDE,
    downloaded,
    give,
    opened,
    part,
    playground,
    press,
    reload,
    shoot,
)
from tests.support.playground import MARKUP, REPLY, recording
from tests.support.programs import run
from tests.support.servers import serve
from tests.support.voices import tone, wav

HERE = Path(__file__).parent

pytestmark = pytest.mark.slow  # a browser plays and records in real time


@pytest.fixture(scope="module")
def axe():
    run("npm", "ci", "--no-audit", "--no-fund", "--no-update-notifier", cwd=HERE)
    return (HERE / "node_modules/axe-core/axe.min.js").read_text()


def seconds_of(file):
    return soundfile.info(io.BytesIO(file)).duration


def inspect(page, name):
    """The page fits its window, and axe finds nothing, however minor."""
    shoot(page, name)
    assert page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]
    found = page.evaluate("axe.run({ resultTypes: ['violations'] }).then((r) => r.violations)")
    assert not [(rule["id"], node["html"]) for rule in found for node in rule["nodes"]]


def tab_to(page, control):
    for _ in range(40):
        if control.evaluate("control => control === document.activeElement"):
            return
        page.keyboard.press("Tab")
    raise AssertionError(f"Tab does not reach {control}")


def test_speech_is_made_played_searched_and_saved_by_keyboard_alone(browser, proxy):
    with playground(browser, proxy) as page:
        view = page.get_by_role("tabpanel", name="Speak")
        expect(view.get_by_label("Voice").locator("option").first).to_have_text(
            "ada · English (United Kingdom)"
        )
        for key in ("Tab", "ArrowLeft", "ArrowRight", "Tab", "Control+a"):
            page.keyboard.press(key)
        page.keyboard.insert_text("Say it. " * 100)
        page.keyboard.press("Control+Enter")
        expect(part(view, "status")).to_contain_text("20.0 s of speech")
        tab_to(page, view.get_by_role("button", name="Pause"))
        for key in ("Space", "Tab", "Home", "ArrowRight", "ArrowRight"):
            page.keyboard.press(key)
        expect(part(view, "time")).to_have_text("0:10 / 0:20")
        for key in ("Shift+Tab", "Space"):
            page.keyboard.press(key)
        expect(part(view, "time")).to_have_text(re.compile(r"0:(1[1-9]|20) /"))
        tab_to(page, view.get_by_role("button", name="Download"))
        with page.expect_download() as download:
            page.keyboard.press("Enter")
        assert download.value.suggested_filename == "Say it Say it Say.wav"
        assert seconds_of(download.value.path().read_bytes()) == 20


def test_a_text_file_is_read_as_editors_save_it(browser, proxy):
    text = f"Grüße 😀\r\n{MARKUP}"
    with playground(browser, proxy) as page:
        view = opened(page, "Speak")
        for encoding in ("utf-8", "utf-8-sig", "utf-16"):
            give(part(view, "file"), f"{encoding}.txt", text.encode(encoding))
            expect(part(view, "status")).to_have_text(f"Opened {encoding}.txt.")
            expect(part(view, "text")).to_have_value(text.replace("\r", ""))
        for data, cause in (
            ("Grüße".encode("cp1252"), "Save it as plain text in UTF-8"),
            (b" \n", "is empty"),
            (b"a " * 50_001, "corestage speak -i"),
        ):
            give(part(view, "file"), "a.txt", data)
            expect(part(view, "status")).to_contain_text(cause)
        press(view, "Speak")
        expect(part(view, "reading")).to_have_text(text)
        expect(view.locator("img, b")).to_have_count(0)


def test_a_voice_is_cloned_from_a_file_or_from_the_microphone(browser, proxy):
    with playground(browser, proxy) as page:
        view = opened(page, "Speak")
        part(view, "voice").select_option(label="Clone from a recording…")
        press(view, "Speak")
        expect(part(view, "status")).to_contain_text("no recording to clone")
        give(part(view, "reference"), "me.wav", sample := wav(tone(seconds=0.6)))
        press(view, "Speak")
        expect(part(view, "status")).to_contain_text("0.6 s of speech")
        assert downloaded(view, "Download")[1] == sample  # which the toy says back
        press(view, "Record yourself")
        expect(part(view, "referenceStatus")).to_contain_text(re.compile(r"Stop\. 0:(?!00)"))
        press(view, "Stop")
        _, recorded = downloaded(view, "Save the recording")
        press(view, "Speak")
        expect(part(view, "status")).to_contain_text(re.compile(r"(?<!0\.6) s of speech"))
        spoken = seconds_of(downloaded(view, "Download")[1])
        assert spoken == pytest.approx(seconds_of(recorded), abs=0.01)


def test_a_dropped_file_is_played_from_a_word_corrected_and_exported(browser, proxy):
    with playground(browser, proxy) as page:
        view = opened(page, "Transcribe")
        dragged = page.evaluate_handle(
            """bytes => {
                const dragged = new DataTransfer();
                dragged.items.add(new File([new Uint8Array(bytes)], "notes.v2.wav"));
                return dragged;
            }""",
            list(recording(1, 1, 1)),
        )
        part(view, "drop").dispatch_event("drop", {"dataTransfer": dragged})
        expect(part(view, "status")).to_contain_text("Transcribed 0:03")
        expect(view.locator(".time")).to_have_text(["0:00", "0:01", "0:02"])

        # The click's own handlers have run by the time that this one pauses.
        page.evaluate(
            """addEventListener("click", () => {
                window.played = transcribe.querySelector("[data-part=toggle]");
                played.click();
            }, { once: true })"""
        )
        view.locator(".segment").nth(1).get_by_text("second", exact=True).click()
        expect(view.locator(".lit")).to_have_text("second")
        assert float(part(view, "seek").input_value()) == pytest.approx(1.5, abs=0.1)

        tab_to(page, view.get_by_role("button", name="Correct the text at 0:01"))
        for typed, key in (("Not this", "Escape"), ("That is <b>the</b> second 1!", "Enter")):
            page.keyboard.press("Enter")
            page.keyboard.press("Control+a")
            page.keyboard.insert_text(typed)
            page.keyboard.press(key)
            expect(view.locator(".segment").nth(1)).not_to_contain_text("Not this")
        reload(page)

        text = "This is second 0.\nThat is <b>the</b> second 1!\nThis is second 2.\n"
        assert downloaded(view, "Download text") == ("notes.v2.txt", text.encode())
        press(view, "Copy")
        expect(part(view, "resultStatus")).to_have_text("Copied.")
        assert page.evaluate("navigator.clipboard.readText()") == text
        cue = "00:00:01.000 --> 00:00:02.000\nThat is &lt;b&gt;the&lt;/b&gt; second 1!"
        assert cue in downloaded(view, "Download VTT subtitles")[1].decode()
        assert b"\n2\n00:00:01,000 --> " in downloaded(view, "Download SRT subtitles")[1]
        words = json.loads(downloaded(view, "Download JSON")[1])["segments"][1]["words"]
        assert [word["start"] for word in words] == [1, 1.25, 1.5, 1.5, 1.75]


def test_speakers_are_renamed_even_in_a_file_that_the_browser_cannot_play(browser, proxy):
    with playground(browser, proxy) as page:
        view = opened(page, "Transcribe")
        part(view, "model").select_option("ears")
        part(view, "speakers").select_option(label="Tell them apart")
        samples, rate = soundfile.read(io.BytesIO(recording(1, 2, 1)))
        soundfile.write(unplayable := io.BytesIO(), samples, rate, format="AU")
        give(part(view, "file"), "call.au", unplayable.getvalue())
        expect(part(view, "resultStatus")).to_contain_text("cannot play the recording")
        expect(view.locator(".segment .speaker")).to_have_text(["A", "B", "A"])
        view.get_by_label("Speaker A").fill("<i>Zoë")
        expect(view.locator(".segment .speaker")).to_have_text(["<i>Zoë", "B", "<i>Zoë"])
        assert downloaded(view, "Download text")[1].decode() == "<i>Zoë: w0\nB: w1\n<i>Zoë: w2\n"
        assert "&lt;i&gt;Zoë: w2" in downloaded(view, "Download VTT subtitles")[1].decode()


def test_a_chat_keeps_its_history_and_shows_replies_as_text(browser, proxy):
    with playground(browser, proxy) as page:
        view = opened(page, "Chat")
        for count, question in enumerate([MARKUP, "Go on."], 1):
            with page.expect_request("**/completions") as request:
                view.get_by_label("Message", exact=True).fill(question)
                page.keyboard.press("Enter")
            expect(view.locator(".reply")).to_have_text([REPLY] * count)
            expect(view.get_by_role("button", name="Send")).to_be_enabled()
        sent = [message["content"] for message in request.value.post_data_json["messages"]]
        assert sent == [MARKUP, REPLY, "Go on."]
        reload(page)
        expect(view.locator(".question")).to_have_text([MARKUP, "Go on."])
        expect(view.locator("img, b, .warning")).to_have_count(0)
        press(view, "New chat")
        expect(part(view, "log")).to_be_empty()


def test_a_picture_shows_previews_and_stays_when_the_next_is_cancelled(browser, axe):
    config = '[stages.sketcher]\nplugin = "toy-sketcher"\nmodel = "sketcher"'
    with serve(config) as server, playground(browser, server) as page:
        view = opened(page, "Draw")
        view.get_by_label("Size").select_option("256x256")
        press(view, "Draw")
        expect(part(view, "picture")).to_have_js_property("naturalWidth", 256)
        first = view.get_by_role("link", name="Download").get_attribute("href")
        view.get_by_label("Steps", exact=True).fill("1000")
        press(view, "Draw")
        expect(part(view, "preview")).to_have_js_property("naturalWidth", 8)
        expect(page.locator("#cores .working")).to_contain_text("sketcher")
        cpus = server.stages()["sketcher"]["cpus"]
        expect(page.locator("#cores .held")).to_have_text(list(map(str, cpus)))
        page.evaluate(axe)
        inspect(page, "draw")
        press(view, "Cancel")
        expect(part(view, "status")).to_have_text("Stopped.")
        expect(page.locator("#cores .working")).to_have_count(0)
        expect(part(view, "preview")).to_be_hidden()
        expect(part(view, "picture")).to_have_attribute("src", first)


@pytest.mark.parametrize(("viewport", "scheme"), [(WIDE, "light"), (PHONE, "dark")])
def test_every_view_fits_and_has_no_finding_from_axe(browser, workshop, axe, viewport, scheme):
    with playground(browser, workshop, viewport=viewport, color_scheme=scheme) as page:
        page.evaluate(axe)
        view = opened(page, "Speak")
        press(view, "Speak")
        expect(part(view, "status")).to_contain_text("of speech")
        part(view, "voice").select_option(label="Clone from a recording…")
        inspect(page, f"speak-{scheme}")
        view = opened(page, "Transcribe")
        part(view, "model").select_option("ears")
        part(view, "speakers").select_option("auto")
        give(part(view, "file"), "a" * 80 + ".wav", recording(1, 2, 3, 4, 5, 6))
        expect(part(view, "status")).to_contain_text("Transcribed")
        inspect(page, f"transcribe-{scheme}")
        view = opened(page, "Chat")
        part(view, "message").fill("Hello.")
        press(view, "Send")
        expect(view.locator(".reply")).to_have_text(REPLY)
        inspect(page, f"chat-{scheme}")
        opened(page, "Draw")
        inspect(page, f"missing-{scheme}")
        expect(opened(page, "Models").get_by_role("listitem").first).to_be_visible()
        inspect(page, f"models-{scheme}")
        view = opened(page, "Talk")
        press(view, "Start talking")
        expect(view.locator(".reply").first).to_contain_text("One two")
        inspect(page, f"talk-{scheme}")
