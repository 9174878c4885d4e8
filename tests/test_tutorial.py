"""The code of docs/plugins.md, as it is written there."""

import re
import runpy
from pathlib import Path

import pytest
import soundfile

from corestage_stages import Sentence, Span, TimedWord
from tests.support.pages import page, shell, write_files
from tests.support.servers import corestage, serve

PAGE = page("plugins.md")
INSTALLING, ELSEWHERE = re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)

pytestmark = pytest.mark.slow  # it installs packages


@pytest.fixture
def folder(tmp_path):
    write_files(PAGE, tmp_path)
    return tmp_path


def test_the_tutorial_goes_from_an_empty_folder_to_sound(folder):
    shell(INSTALLING, folder)
    assert soundfile.info(folder / "beep.wav").duration == 0.5


def test_each_word_is_timed_as_its_beep(folder):
    timings = runpy.run_path(folder / "word_times.py")["timings_of"](Sentence("One two."))
    assert timings.words == (TimedWord(Span(0, 3), 0, 0.25), TimedWord(Span(4, 8), 0.25, 0.5))


def test_a_plugin_runs_under_a_python_that_has_only_what_the_host_needs(folder):
    config = (folder / "corestage.toml").read_text().replace("other/", f"{folder}/other/")
    shell(ELSEWHERE.splitlines()[0], folder)
    lacking = corestage("plan", "--config", folder / "corestage.toml")
    assert "install these there: grpcio" in lacking.stderr
    shell(ELSEWHERE, folder)
    assert "beeper" not in corestage("plugins").stdout
    with serve(config) as server:
        assert len(list(server.client.speak("One two three.", options={"pitch": 99}))) == 3
        speech = server.openai.audio.speech.create(
            model="beeper", voice="alloy", input="One.", response_format="pcm"
        )
        assert len(speech.read()) == 12_000
        command = Path(f"/proc/{server.stages()['beeps']['pid']}/cmdline").read_text()
        assert command.startswith(f"{folder}/other/bin/python")
