"""Debian's Chromium under Playwright, with a recording as its microphone."""

import shutil
from contextlib import contextmanager

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=90_000)


@contextmanager
def chromium(microphone, folder):
    """The microphone plays the audio once each time it is opened."""
    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    padded = np.pad(microphone.samples, (microphone.sample_rate // 2, 3 * microphone.sample_rate))
    soundfile.write(recording := folder / "microphone.wav", padded, microphone.sample_rate)
    flags = [
        "--use-fake-ui-for-media-stream",
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-audio-capture={recording}%noloop",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=flags)


@contextmanager
def playground(browser, server, **how):
    """Fails if the page throws, breaks its content policy, or asks any other host."""
    with browser.new_page(**how) as page:
        problems = []
        page.on("pageerror", problems.append)
        page.on("console", lambda line: "Content Security" in line.text and problems.append(line))
        page.on(
            "request",
            lambda asked: asked.url.startswith((server.url, "data:")) or problems.append(asked),
        )
        page.goto(server.url)
        yield page
        assert not problems
