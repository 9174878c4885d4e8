"""Debian's Chromium under Playwright, with a recording as its microphone."""

import shutil
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=90_000)

WIDE, PHONE = {"width": 1120, "height": 720}, {"width": 340, "height": 720}
_SCREENSHOTS = Path("build/screenshots")


@contextmanager
def chromium(microphone, folder):
    """The microphone plays the audio once each time it is opened. A page needs the permission."""
    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    padded = np.pad(microphone.samples, (microphone.sample_rate // 2, 3 * microphone.sample_rate))
    soundfile.write(recording := folder / "microphone.wav", padded, microphone.sample_rate)
    flags = [
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-audio-capture={recording}%noloop",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        # The address bar's pages take a quarter of a window's start. This flag replaces
        # Playwright's, so the features that would look at the network are named again.
        "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,"
        "MediaRouter,DialMediaRouteProvider,OptimizationHints,Translate",
    ]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=flags)


@contextmanager
def playground(browser, server, script="", **how):
    """Fails if the page throws, breaks its content policy, or asks for any other address.

    `server` may be a proxy. `script` runs before the page's own.
    """
    permissions = ["microphone", "clipboard-read", "clipboard-write"]
    with browser.new_page(**{"viewport": WIDE, "permissions": permissions} | how) as page:
        problems, allowed = [], (server.url, "data:", "blob:")
        page.set_default_timeout(90_000)
        page.add_init_script(script or ";")
        page.on("dialog", lambda dialog: dialog.accept())
        page.on("pageerror", problems.append)
        page.on("console", lambda line: "Content Security" in line.text and problems.append(line))
        page.on("request", lambda asked: asked.url.startswith(allowed) or problems.append(asked))
        page.goto(server.url)
        yield page
        assert not problems, list(map(str, problems))


def opened(page, tab):
    """That tab's view, once the server has said what it offers."""
    expect(page.locator("#health")).to_have_text("Ready")
    expect(page.locator("#speak :is(option, .missing h2)").first).to_be_attached()
    page.get_by_role("tab", name=tab).click()
    return page.get_by_role("tabpanel", name=tab)


def part(view, name):
    return view.locator(f"[data-part={name}]")


def press(view, name):
    view.get_by_role("button", name=name, exact=True).click()


def give(field, name, data):
    field.set_input_files({"name": name, "mimeType": "", "buffer": data})


def downloaded(view, button):
    """The name and the bytes of the file that a button gives."""
    with view.page.expect_download() as download:
        press(view, button)
    return download.value.suggested_filename, download.value.path().read_bytes()


def reload(page):
    """Once what it keeps has been written."""
    page.evaluate(
        """async () => {
            const { isSaving } = await import(new URL("playground/saved.js", location.href));
            while (isSaving()) await new Promise((resolve) => setTimeout(resolve, 10));
        }"""
    )
    page.reload()


def shoot(page, name):
    page.screenshot(path=_SCREENSHOTS / f"{name}.png", full_page=True)
