from types import SimpleNamespace

import psutil

from corestage.orchestrator.catalogue import Model
from corestage.orchestrator.speech import language_of
from corestage_stages import Description, Request, Voice
from tests.support.servers import serve, toy_config

PIPER = "".join(
    f'stages.{kind} = {{ model = "en_US-ljspeech-medium", kind = "{kind}", lazy = true }}\n'
    for kind in ("ar", "vocoder")
)


def voices(server):
    return [voice["id"] for voice in server.get("/v1/audio/voices")[1]["voices"]]


def test_each_voice_is_listed_once(starter):
    listed = voices(starter)
    assert listed[0] == "en_US-ljspeech-medium"
    assert len(listed) == len(set(listed))


def test_lazy_stages_list_their_voices_and_languages_without_loading():
    whisper = 'stages.asr = { model = "openai/whisper-base", lazy = true }\n'
    with serve(PIPER + whisper) as server:
        assert voices(server).count("en_US-ljspeech-medium") == 1
        assert "de" in server.client.describe().stages["asr"].description.languages
        assert not psutil.Process(server.process.pid).children()


def test_a_lazy_stage_whose_plugin_cannot_tell_is_loaded_to_list_them():
    with serve(toy_config(extra="lazy = true")) as server:
        assert voices(server) == ["ada", "uwe"]
        assert server.stages()["the-vocoder"]["state"] == "unloaded"


def test_a_blend_has_the_model_and_the_language_of_its_first_voice():
    description = Description(voices=(Voice("ada", "en-GB"), Voice("uwe", "de")))
    stage = SimpleNamespace(info=SimpleNamespace(description=description))
    assert Model("toy", "speak", "speak", [stage]).has_voice("uwe:2+ada")
    assert language_of(Request(voice="uwe + ada"), description.voices) == "de"
