import tomllib

import pytest
import tomli_w
from hypothesis import given, settings
from hypothesis import strategies as st

from corestage.deployment.blueprint import Blueprint
from corestage.deployment.config import (
    LimitsConfig,
    PipelineConfig,
    ServerConfig,
    StageConfig,
    load_config,
    load_preset,
    parse_config,
)
from corestage_stages import InvalidRequest
from tests.support.servers import toy_config

PIPER = 'plugin = "piper", model = "en_US-ljspeech-medium"'
STAGES = f"""
[stages]
talk = {{ {PIPER}, kind = "ar" }}
sound = {{ {PIPER}, kind = "vocoder" }}
john = {{ model = "en_US-john-medium", kind = "vocoder" }}
toy = {{ model = "toy", kind = "vocoder" }}
hear = {{ plugin = "whisper", model = "openai/whisper-base" }}
"""


@pytest.fixture
def load(tmp_path):
    def load(content):
        path = tmp_path / "corestage.toml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return Blueprint.of(load_config(path))

    return load


def test_the_meetings_preset_transcribes():
    assert "transcribe" in Blueprint.of(load_preset("meetings")).pipelines


@pytest.mark.parametrize("preset", ["starter", "quality"])
def test_presets_speak_transcribe_and_chat(preset):
    assert Blueprint.of(load_preset(preset)).pipelines.keys() >= {
        "speak",
        "transcribe",
        "chat",
        "talk",
    }


def test_a_file_saved_on_windows_reads_the_same(load):
    windows = load(("\ufeff" + STAGES.replace("\n", "\r\n")).encode())
    assert [s.config for s in windows.stages.values()] == [
        s.config for s in load(STAGES).stages.values()
    ]


@pytest.mark.parametrize("cpus", ['"0-2"', '"0, 1 - 2"', "[0, 1, 2]", '["0-1", 2]'])
def test_cpus_may_be_written_in_several_ways(load, cpus):
    assert load(f"stages.a = {{ {PIPER}, kind = 'ar', cpus = {cpus} }}").stages[
        "a"
    ].config.cpus == (0, 1, 2)


def test_a_setting_may_list_paths_that_count_from_the_file(tmp_path):
    file = tmp_path / "corestage.toml"
    file.write_text('stages.a = { model = "m", settings.lora = ["./ink:0.5", "/detail"] }')
    assert load_config(file).stages["a"].settings == {"lora": f"{tmp_path}/ink:0.5\n/detail"}


def test_a_model_path_counts_from_the_file(load, tmp_path):
    (tmp_path / "tuned").mkdir()
    (tmp_path / "tuned/config.json").write_text('{"model_type": "whisper"}')
    info = load("stages.a.model = 'tuned'").stages["a"].info
    assert (info.model, info.plugin, info.precision) == (str(tmp_path / "tuned"), "whisper", "int8")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "stages: there are none"),
        ("[stages", "corestage.toml: .*Expected"),
        ("model =\xa0'toy'", "column 8.*which is NO-BREAK SPACE"),
        ("model = “toy”", "which is LEFT DOUBLE QUOTATION MARK"),
        ("```toml\nmodel = 'toy'\n```", "leave out Markdown's"),
        ("model = 'toy'\nstages.a.model = 'toy'", r"it needs a \[stages.NAME\] of its own"),
        ("a = 1".encode("utf-16"), "not UTF-8"),
        ("stage.a.model = 'toy'", "key 'stage' not found; did you mean 'stages'"),
        ("stages.a = {model = 'toy', cpu = '0'}", "stages.a: key 'cpu' .* did you mean 'cpus'"),
        ("stages.a = {model = 'toy', cpus = 'all'}", "stages.a.cpus: 'all' is not a list of CPUs"),
        ("server.cors_origins = ['app.example']", "'app.example' is not an origin"),
        ("server.cors_origins = ['https://app.example/page']", "is not an origin"),
        ("server.cors_origins = ['https://*.example']", "is not an origin"),
        ("voices = {alloy = 'nova', nova = 'ada'}", "voices: 'alloy' means 'nova', which itself"),
        ("voices.alloy = ' '", "voices.alloy: String should have at least 1"),
        ("stages.a = {model = 'x', plugin = 'vllm'}", "stage 'a': set kind"),
        ("stages.a.model = 'nonesuch'", "no file, folder or plugin for the model 'nonesuch'"),
        ("stages.a = {model = 'x', plugin = 'wisper'}", "did you mean 'whisper'"),
        ("stages.a = {model = 'x', plugin = 'broken'}", "failed to load: .*libmissing"),
        ("stages.a = {model = 'x', plugin = 'whisper', precision = 'int4'}", "float32, int8"),
        (f"stages.a = {{{PIPER}, kind = 'ar', options.noise = 1}}", "did you mean 'noise_w'"),
        ("stages.a = {model = 'x', plugin = 'chat', settings.kv = 1}", "setting 'kv' not found"),
        (STAGES + "[pipelines.p]\nstages = ['talk', 'sond']", "pipeline 'p'.* mean 'sound'"),
        (
            STAGES + "[pipelines.p]\nstages = ['talk', 'hear']",
            "gives frames, but 'hear' takes audio",
        ),
        (STAGES + "[pipelines.p]\nstages = ['talk', 'toy']", "gives piper.latents .* takes toy"),
        (STAGES + "[pipelines.p]\nstages = ['talk', 'john']", "ljspeech-medium, but .*john"),
    ],
)
def test_mistakes_are_named_at_load(load, content, message):
    with pytest.raises(InvalidRequest, match=message):
        load(content)


def test_a_config_may_be_a_model_and_nothing_else(load):
    voice = "en_US-john-medium"
    pipelines = load(f'model = "{voice}"\n[server]\nhttp_port = 8080').pipelines
    assert {name: p.stages for name, p in pipelines.items()} == {voice: (voice, f"{voice}-vocoder")}


def test_a_long_chain_is_accepted(load):
    blueprint = load(STAGES + "[pipelines.p]\nstages = ['hear', 'talk', 'sound', 'hear']")
    assert blueprint.pipelines["p"].stages == ("hear", "talk", "sound", "hear")


VALUES = st.recursive(
    st.booleans() | st.integers() | st.floats() | st.text(max_size=8) | st.dates(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner),
    max_leaves=4,
)
TABLES = {
    ("server",): ServerConfig,
    ("limits",): LimitsConfig,
    ("stages", "the-ar"): StageConfig,
    ("pipelines", "speak"): PipelineConfig,
}
KEYS = [(*path, key) for path, table in TABLES.items() for key in table.model_fields]


@settings(max_examples=1500)
@given(st.sampled_from(KEYS), VALUES)
def test_any_value_of_any_key_is_refused_by_name_or_survives_being_saved(path, value):
    table = tables = tomllib.loads(toy_config())
    for name in path[:-1]:
        table = table.setdefault(name, {})
    table[path[-1]] = value
    try:
        config = parse_config(tables)
    except InvalidRequest as error:
        assert str(error).startswith(path[0])
    else:
        saved = tomli_w.dumps(config.model_dump(exclude_unset=True))
        assert parse_config(tomllib.loads(saved)) == config
