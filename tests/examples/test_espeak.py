"""The example plugin."""

import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

from corestage_stages import InvalidRequest, Request, Sentence, StageSpec, Unavailable, run_stage
from corestage_stages.testing import check_stage
from tests.support import programs
from tests.support.servers import serve

FOLDER = Path(__file__).parents[2] / "examples/espeak"
SPEC = StageSpec(model="espeak-ng")


@pytest.fixture(scope="module")
def espeak():
    programs.run("espeak-ng", "--version")
    (stage_type,) = runpy.run_path(str(FOLDER / "corestage_espeak.py"))["corestage_stages"]()
    return stage_type


def speak(espeak, text, **choices):
    (audio,) = run_stage(espeak.load(SPEC), [Sentence(text)], Request(**choices))
    return audio.samples


def test_it_keeps_the_contract(espeak):
    check_stage(espeak, SPEC, [Sentence("Yes."), Sentence("Go.")], [Sentence("No.")], streams=True)


@pytest.mark.parametrize(
    ("choices", "flags"),
    [
        ({}, "-v en-us"),
        ({"language": "en"}, "-v en-us"),
        ({"language": "pt_BR"}, "-v pt-br"),
        ({"language": "de-AT", "speed": 2}, "-v de -s 350"),
        ({"voice": "cy", "language": "de", "options": {"pitch": "9"}}, "-v cy -p 9"),
    ],
)
def test_it_sounds_as_the_program_does(espeak, tmp_path, choices, flags):
    programs.run("espeak-ng", *flags.split(), "-w", tmp_path / "own.wav", "Café 12.")
    own, _ = soundfile.read(tmp_path / "own.wav", dtype="float32")
    assert np.array_equal(speak(espeak, "Café 12.", **choices), own)


def test_text_is_never_taken_for_a_flag_or_for_phonemes(espeak):
    assert np.abs(speak(espeak, "--version")).max() > 0.1
    assert np.array_equal(speak(espeak, "See [[page]]."), speak(espeak, "See [page]]."))


def test_what_is_missing_is_named(espeak):
    with pytest.raises(InvalidRequest, match="voice 'en-uss' not found; did you mean 'en-us'"):
        speak(espeak, "Hello.", voice="en-uss")
    with pytest.raises(InvalidRequest, match="language 'xx' not found"):
        speak(espeak, "Hello.", language="xx")
    with pytest.raises(Unavailable, match=r"cannot run /nowhere: .* install eSpeak NG"):
        espeak.load(StageSpec(model="espeak-ng", settings={"program": "/nowhere"}))


@pytest.mark.slow  # it installs a package
def test_installing_it_is_enough_to_speak_through_both_front_doors(espeak, tmp_path):
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--target", tmp_path, FOLDER]
    subprocess.run(install, check=True)
    expected = speak(espeak, "Bore da.", voice="cy")
    with serve('stages.espeak.model = "espeak-ng"', env={"PYTHONPATH": str(tmp_path)}) as server:
        spoken = [audio.samples for audio in server.client.speak("Bore da.", voice="cy")]
        pcm = server.openai.audio.speech.create(
            model="espeak-ng", voice="cy", input="Bore da.", response_format="pcm"
        )
        assert len(pcm.read()) / 2 / 24_000 == pytest.approx(len(expected) / 22_050, abs=0.001)
    assert np.array_equal(np.concatenate(spoken), expected)
