"""One block for a model of two stages."""

import json
import tomllib
from dataclasses import replace

import numpy as np
import pytest

from corestage.deployment import blueprint
from corestage.deployment.blueprint import Blueprint
from corestage.deployment.config import parse_config
from corestage.deployment.options import requests_for
from corestage_stages import InvalidRequest, Request
from corestage_stages.discovery import Plugin, plugin_named
from tests.support.servers import corestage, serve

PIPER = 'plugin = "piper", model = "en_US-john-medium"'
QWEN = 'plugin = "qwen3-tts", model = "x"'
KOKORO = 'plugin = "kokoro", model = "x"'


def load(text):
    return Blueprint.of(parse_config(tomllib.loads(text)))


def chains(text):
    return {name: pipeline.stages for name, pipeline in load(text).pipelines.items()}


@pytest.fixture
def toy_kokoro(monkeypatch):
    """An `ar` stage with the setting `voices`, and a vocoder that alone offers int8."""
    toy = plugin_named("toy")
    ar = replace(toy.stage("ar"), settings={"voices": "", "kernels": ""}, options={"tone": ""})
    vocoder = replace(
        toy.stage("vocoder"), settings={"kernels": ""}, precisions=("float32", "int8")
    )
    monkeypatch.setattr(blueprint, "plugin_named", lambda name: Plugin(name, "", (ar, vocoder)))


def test_every_pipeline_that_names_the_block_gets_both_stages():
    assert chains(f"""
        stages.v = {{ {PIPER} }}
        stages.hear = {{ model = "toy", kind = "asr" }}
        pipelines.speak.stages = ["v"]
        pipelines.spelled.stages = ["v", "v-vocoder"]
        pipelines.twice.stages = ["v", "hear", "v"]
    """) == {
        "speak": ("v", "v-vocoder"),
        "spelled": ("v", "v-vocoder"),
        "twice": ("v", "v-vocoder", "hear", "v", "v-vocoder"),
    }


def test_blocks_in_no_pipeline_keep_their_vocoders_to_themselves():
    assert chains(f"""
        stages.a = {{ {PIPER} }}
        stages.b = {{ {PIPER} }}
        stages.frames = {{ {PIPER}, kind = "ar" }}
    """) == {"a": ("a", "a-vocoder"), "b": ("b", "b-vocoder"), "frames": ("frames",)}


@pytest.mark.parametrize("model", [PIPER, QWEN])
def test_a_kind_still_means_one_stage(model):
    ar = f'stages.a = {{ {model}, kind = "ar" }}\n'
    assert chains(ar) == {"a": ("a",)}
    assert chains(ar + 'pipelines.speak.stages = ["a"]') == {"speak": ("a",)}
    assert chains(ar + f'stages.b = {{ {model}, kind = "vocoder" }}') == {"a": ("a", "b")}


def test_kokoro_of_kind_ar_gives_audio_unless_the_config_has_its_vocoder(toy_kokoro):
    config = f'stages.k = {{ {KOKORO}, kind = "ar" }}\npipelines.speak.stages = ["k"]\n'
    assert chains(config) == {"speak": ("k", "k-vocoder")}
    config += f'stages.k-vocoder = {{ {KOKORO}, kind = "vocoder" }}'
    assert chains(config) == {"speak": ("k",)}


def test_each_stage_gets_what_it_declares_and_both_get_the_rest(toy_kokoro):
    ar, vocoder = load("""
        [stages.k]
        plugin = "kokoro"
        model = "x"
        precision = "int8"
        settings = { voices = "mine", kernels = "avx2" }
        options = { tone = 1, pause = 2 }
        cpus = "0-1"
        threads = 2
        lazy = true
    """).stages.values()
    assert (ar.info.precision, vocoder.info.precision) == ("float32", "int8")
    assert ar.config.settings == {"voices": "mine", "kernels": "avx2"}
    assert vocoder.config.settings == {"kernels": "avx2"}
    assert (ar.config.options, vocoder.config.options) == ({"tone": "1"}, {"pause": "2"})
    for stage in (ar, vocoder):
        assert (stage.config.cpus, stage.config.threads, stage.config.lazy) == ((0, 1), 2, True)


@pytest.mark.parametrize("more", ["", f'stages.v = {{ {KOKORO}, kind = "vocoder" }}'])
def test_the_vocoder_downloads_nothing_that_a_setting_replaces(toy_kokoro, monkeypatch, more):
    pulls = []
    monkeypatch.setattr(Plugin, "pull", lambda _, model, settings: pulls.append(settings))
    load(f'stages.k = {{ {KOKORO}, kind = "ar", settings.voices = "mine" }}\n{more}').pull()
    assert pulls == [{"voices": "mine"}] * 2


def test_an_address_and_its_machines_cores_are_the_first_stages():
    planned = load(f'stages.v = {{ {PIPER}, address = "127.0.0.1:1", cpus = 63, threads = 9 }}')
    (local,) = planned.local_stages
    assert (local.name, local.config.cpus, local.config.threads) == ("v-vocoder", (), None)


def test_a_choice_aimed_at_the_block_reaches_both_stages():
    stages = [(s.name, s.type) for s in load(f"stages.v = {{ {PIPER} }}").stages.values()]
    options = {"v.voice": "ada", "v.speed": "2", "v-vocoder.speed": "3", "v.noise_w": "0"}
    ar, vocoder = requests_for(stages, Request(options=options), {"v.language": "en"})
    assert ar == Request(voice="ada", language="en", speed=2, options={"noise_w": "0"})
    assert vocoder == Request(voice="ada", language="en", speed=3)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (f"stages.v = {{ {PIPER}, options.noise = 1 }}", "'v': option 'noise' not found"),
        (f"stages.v = {{ {QWEN}, settings.kernel = 1 }}", "did you mean 'kernels'"),
        (f"stages.v = {{ {QWEN}, precision = 'int7' }}", "'v': precision 'int7' not found"),
        (
            f"stages.v = {{ {PIPER} }}\nstages.v-vocoder = {{ {PIPER}, kind = 'vocoder' }}",
            "'v-vocoder', is taken; set kind",
        ),
    ],
)
def test_mistakes_are_named(config, message):
    with pytest.raises(InvalidRequest, match=message):
        load(config)


def test_one_block_is_planned_served_and_measured(tmp_path):
    config = 'stages.voice = { model = "toy", options.repeat = 2 }'
    (file := tmp_path / "one.toml").write_text(config)
    planned = json.loads(corestage("plan", "--config", file, "--json").stdout)["stages"]
    names = {"voice": "ar", "voice-vocoder": "vocoder"}
    assert {stage["name"]: stage["kind"] for stage in planned} == names
    with serve(config) as server:
        assert server.stages().keys() == names.keys()
        speech = list(server.client.speak("One two.", model="voice"))
    assert np.isclose(sum(audio.seconds for audio in speech), 0.4)
    assert (
        corestage("run", "voice", "a", "--config", file, "-o", tmp_path / "a.wav").returncode == 0
    )
    assert corestage("bench", "tts", "--config", file, "--output-dir", tmp_path).returncode == 0
    assert len(list(tmp_path.glob("stream_latency/toy/one/*.json"))) == 1
