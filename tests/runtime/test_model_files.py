import json
from types import SimpleNamespace

import huggingface_hub.constants
import pytest

from corestage.deployment import models
from corestage_runtime import model_files
from corestage_stages import InvalidRequest, Unavailable
from corestage_stages.discovery import plugin_named

INDEX = json.dumps({"weight_map": {"a": "model-1.safetensors", "b": "model-2.safetensors"}})
WHOLE = {"model.safetensors": ""}
SHARDED = {
    "model.safetensors.index.json": INDEX,
    "model-1.safetensors": "",
    "model-2.safetensors": "",
}
GGUF = dict.fromkeys(
    [
        "Tiny-Q4_K.gguf",
        "Tiny-Q4_K_M.gguf",
        "Tiny-BF16.gguf",
        "tiny.f16.gguf",
        "mmproj-Tiny-F16.gguf",
        "imatrix.gguf",
        "Q8_0/Tiny-Q8_0-00001-of-00002.gguf",
        "Q8_0/Tiny-Q8_0-00002-of-00002.gguf",
    ],
    "GGUF",
)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A pretend hub, and a real cache of it. Without `files`, it cannot be reached."""
    hub, cache = SimpleNamespace(files={}, asked=[]), tmp_path / "models--some--model"
    for folder in ("refs", "snapshots/abc"):
        (cache / folder).mkdir(parents=True)
    (cache / "refs/main").write_text("abc")

    def listing(model, revision):
        hub.asked.append("the list")
        if not hub.files:
            raise ConnectionError
        return [*hub.files, "model.bin"]

    def download(model, name, revision):
        hub.asked.append(name)
        path = cache / "snapshots/abc" / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(hub.files[name])
        return path

    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_ASSETS_CACHE", str(tmp_path / "assets"))
    monkeypatch.setattr(huggingface_hub, "list_repo_files", listing)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    return hub


def pull():
    model_files.pull_checkpoint("some/model", ["config.json"], ["absent.jinja", "extra.json"])


@pytest.mark.parametrize("weights", [WHOLE, SHARDED], ids=["whole", "sharded"])
def test_a_pull_asks_only_for_files_that_exist_and_only_once(weights, hub):
    hub.files = {"config.json": "{}", "extra.json": "{}", **weights}
    pull()
    pull()
    assert hub.asked == ["the list", *hub.files]


def test_a_cache_that_another_program_filled_works_offline_and_is_completed_online(hub):
    hub.files = files = {"config.json": "{}", "extra.json": "{}", **WHOLE}
    model_files.pull("some/model", ["config.json", *WHOLE])
    hub.files = {}
    pull()
    assert not model_files.find("some/model", "extra.json")
    hub.files = files
    pull()
    assert model_files.find("some/model", "extra.json")


@pytest.mark.parametrize(
    ("wanted", "files"),
    [
        ("Q4_K_M", ["Tiny-Q4_K_M.gguf"]),
        ("q4_k", ["Tiny-Q4_K.gguf"]),
        ("F16", ["tiny.f16.gguf"]),
        ("Tiny-BF16.gguf", ["Tiny-BF16.gguf"]),
        ("Q8_0", ["Q8_0/Tiny-Q8_0-00001-of-00002.gguf", "Q8_0/Tiny-Q8_0-00002-of-00002.gguf"]),
    ],
)
def test_a_quantisation_is_pulled_alone_and_then_found_offline(wanted, files, hub):
    hub.files, model = GGUF, f"some/model:{wanted}"
    with pytest.raises(Unavailable, match=f"run `corestage pull {model}`"):
        model_files.gguf_file(model)
    plugin = models.plugin_for(model)
    assert (plugin.name, hub.asked) == ("chat", [])
    plugin.pull(model)
    plugin.pull(model)
    assert model_files.gguf_file(model) == model_files.find("some/model", files[0])
    assert hub.asked == ["the list", *files]


def test_a_pull_that_stopped_between_parts_is_finished(hub):
    hub.files = GGUF
    model_files.fetch("some/model", "Q8_0/Tiny-Q8_0-00001-of-00002.gguf")
    with pytest.raises(Unavailable):
        model_files.gguf_file("some/model:Q8_0")
    model_files.pull_gguf("some/model:Q8_0")
    assert hub.asked[-1] == "Q8_0/Tiny-Q8_0-00002-of-00002.gguf"


def test_a_quantisation_outlives_the_cache_moving_to_a_newer_revision(hub, tmp_path):
    hub.files = GGUF
    model_files.pull_gguf("some/model:Q4_K")
    (tmp_path / "models--some--model/refs/main").write_text("def")
    assert model_files.gguf_file("some/model:Q4_K").name == "Tiny-Q4_K.gguf"


@pytest.mark.parametrize(
    ("files", "model", "error"),
    [
        (GGUF, "some/model:Q5_K_M", "'Q5_K_M' not found.*: BF16, F16, Q4_K, Q4_K_M, Q8_0$"),
        (GGUF, "some/model", "some/model:QUANTISATION.*: BF16, F16, Q4_K, Q4_K_M, Q8_0$"),
        (GGUF | {"config.json": '{"model_type": "llama"}'}, "some/model", ":QUANTISATION"),
        (WHOLE, "some/model:Q4_0", "has no GGUF file"),
        ({"a-Q4_0.gguf": "", "b-Q4_0.gguf": ""}, "some/model:Q4_0", "a-Q4_0.gguf, b-Q4_0.gguf"),
    ],
)
def test_a_name_that_picks_no_one_file_is_told_the_choices(files, model, error, hub):
    hub.files = files
    with pytest.raises(InvalidRequest, match=error):
        models.plugin_for(model).pull(model)


def test_a_gguf_file_on_disk_is_known_by_its_name_or_its_content(hub, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, content in {"a.GGUF": "", "blob": "GGUF", "voice.onnx": "ONNX"}.items():
        (tmp_path / name).write_text(content)
    (tmp_path / "folder.gguf").mkdir()
    assert [str(model_files.gguf_file(name)) for name in ("a.GGUF", "blob")] == ["a.GGUF", "blob"]
    for other in ("voice.onnx", "folder.gguf", "some/model"):
        assert model_files.gguf_file(other) is None
    with pytest.raises(InvalidRequest, match=r"found no file models/typo\.gguf"):
        models.plugin_for("models/typo.gguf").pull("models/typo.gguf")
    assert hub.asked == []


def test_another_plugin_that_claims_a_gguf_file_gets_it(monkeypatch):
    other = SimpleNamespace(name="other", claims=lambda model, config: model == "theirs.gguf")
    monkeypatch.setattr(models, "all_plugins", lambda: [plugin_named("chat"), other])
    assert [models.plugin_for(m).name for m in ("theirs.gguf", "ours.gguf")] == ["other", "chat"]
