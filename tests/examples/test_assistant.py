"""The example assistant, with a sound card that asks it two questions."""

import re
import runpy
import sys
import threading
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import soxr

from corestage.bench.conversation import recorded
from tests.support.scripted_talk import serve_scripted_talk

EXAMPLE = Path(__file__).parents[2] / "examples/assistant.py"


class Room:
    """Asks each question once the answer to the one before has been shown and has died away."""

    def __init__(self, questions):
        self.questions, self.lines, self.sounded = questions, [], 0
        self._due, self._over = threading.Event(), threading.Event()

    def show(self, line):
        self.lines.append(line)
        if line.startswith(("Assistant", "Error")):
            if not self.questions:
                raise KeyboardInterrupt
            self._due.set()

    @contextmanager
    def stream(self, rate, block, channels, callback):
        def sound():
            waiting = np.zeros(0, np.float32)
            while not self._over.wait(block / rate):
                if self._due.is_set():
                    self._due.clear()
                    asked = self.questions.pop(0)
                    waiting = np.pad(
                        soxr.resample(asked.samples, asked.sample_rate, rate), (rate, 0)
                    )
                heard, played = np.zeros((2, block, channels), np.float32)
                heard[: len(waiting[:block]), 0], waiting = waiting[:block], waiting[block:]
                callback(heard, played)
                self.sounded += played.any() * block / rate

        self._due.set()
        (thread := threading.Thread(target=sound)).start()
        try:
            yield
        finally:
            self._over.set()
            thread.join()


def test_it_has_under_sixty_lines():
    assert len(EXAMPLE.read_text().splitlines()) < 60


@pytest.mark.slow
def test_it_switches_the_light_and_tells_the_time_aloud(monkeypatch):
    asked = ("Please turn on the light.", "What does the clock say?")
    with serve_scripted_talk(reply="Yes.", arguments='{"on": true}') as server:
        room = Room([recorded(server.client, text) for text in asked])
        monkeypatch.setitem(sys.modules, "sounddevice", SimpleNamespace(Stream=room.stream))
        monkeypatch.setattr(sys, "argv", ["assistant.py", server.address])
        with pytest.raises(KeyboardInterrupt):
            runpy.run_path(str(EXAMPLE), {"print": room.show})
    assert [line.partition(":")[0] for line in room.lines] == ["You", "Assistant"] * 2
    assert room.lines[1] == "Assistant: Yes. The light is on."
    assert re.fullmatch(r"Assistant: Yes. It is \d\d:\d\d.", room.lines[3])
    assert room.sounded > 2
