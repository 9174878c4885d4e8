"""The example plugin, installed beside Corestage in a new environment."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.servers import serve

ROOT = Path(__file__).parents[2]
MODEL = "onnx-community/Kokoro-82M-v1.0-ONNX"
VOICES = os.environ.get("CORESTAGE_KOKORO_VOICES")
SETTINGS = {"voices": str(Path(VOICES).resolve())} if VOICES else {}
CONFIG = f"""
stages.whisper.model = "openai/whisper-base"
stages.kokoro.model = "{MODEL}"
""" + "".join(f'stages.kokoro.settings.{key} = "{value}"' for key, value in SETTINGS.items())
KIT = f"""
from corestage_kokoro import corestage_stages
from corestage_stages import Sentence, StageSpec
from corestage_stages.testing import check_stage

spec = StageSpec(model={MODEL!r}, threads=2, settings={SETTINGS})
check_stage(*corestage_stages(), spec, [Sentence("Yes.")], [Sentence("No.")], streams=True)
"""
pytestmark = pytest.mark.timeout(900)


def test_installing_it_is_enough_to_speak_through_both_front_doors(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", tmp_path], check=True)
    programs = tmp_path / "bin"

    def install(folder):
        command = [programs / "pip", "install", "-qc", ROOT / "constraints.txt", folder]
        subprocess.run(command, check=True)
        return subprocess.check_output([programs / "corestage", "plugins"], text=True)

    assert "kokoro" not in install(ROOT)
    assert "corestage-kokoro 0.1.0" in install(ROOT / "examples/kokoro")
    text = "Good morning, everyone. The weather is fine today."
    with serve(CONFIG, program=[programs / "corestage"]) as server:
        mp3 = server.openai.audio.speech.create(model=MODEL, voice="af_heart", input=text).read()
        for speech in (mp3, list(server.client.speak(text))):
            heard = " ".join(segment.text for segment in server.client.transcribe(speech))
            assert heard.replace(",", "") == text.replace(",", "")
    subprocess.run([programs / "python", "-c", KIT], check=True)
