"""`corestage models` and `rm`, on caches that the hub's own library fills."""

import json
import os
import shutil

import pytest

from corestage.deployment.config import load_preset
from corestage.inventory.models import downloaded_models
from corestage.inventory.sizes import download_size
from corestage_runtime import model_files
from corestage_runtime.weights import cache
from tests.support.hub import loopback_hub
from tests.support.servers import corestage

WHISPER = {
    "config.json": '{"model_type": "whisper"}',
    "tokenizer.json": "{}",
    "model.safetensors": "w" * 5000,
}
WHISPER_BYTES = sum(map(len, WHISPER.values()))
VOICES = "rhasspy/piper-voices"
AMY, JOE = "en_US-amy-low", "en_US-joe-low"


@pytest.fixture
def hub(tmp_path):
    with loopback_hub(tmp_path) as hub:
        hub.publish("a/ears", WHISPER)
        yield hub


def pull(*models):
    result = corestage("pull", *models)
    assert result.returncode == 0, result.stderr


def pull_voices(hub):
    stems = [f"en/en_US/{name.split('-')[1]}/low/{name}" for name in (AMY, JOE)]
    files = {stem + suffix: stem + suffix for stem in stems for suffix in (".onnx", ".onnx.json")}
    hub.publish(VOICES, files)
    return [model_files.fetch(VOICES, name) for name in files][::2]


def derive(source, name="packed", code=(), held=False):
    """As a stage that has since ended did, unless it is `held`."""
    folder = cache.derived(name, [source], code, lambda f: (f / "w").write_bytes(bytes(20_000)))
    if not held:
        os.close(cache._held.pop(folder))
    return folder


def listed(*flags):
    return {
        m["model"]: m for m in json.loads(corestage("models", "--json", *flags).stdout)["models"]
    }


def files_in(folder):
    return {path for path in folder.rglob("*") if not path.is_dir() and ".locks" not in path.parts}


def test_an_empty_machine_says_how_to_get_a_model(hub):
    assert "corestage pull" in corestage("models").stdout
    assert listed() == {}


def test_a_model_is_listed_with_its_sizes_and_then_removed_without_a_trace(hub):
    pull("a/ears")
    derive(model_files.require("a/ears", "model.safetensors"))
    hub.asked.clear()
    model = listed()["a/ears"]
    assert (model["plugin"], model["size_bytes"]) == ("whisper", WHISPER_BYTES)
    assert 20_000 < model["derived_bytes"] < 21_000
    assert (model["complete"], model["in_use"], model["loaded"]) == (True, False, None)
    assert corestage("models").stdout.split()[5:11] == ["a/ears", "whisper", "5", "kB", "20", "kB"]
    before = model_files.downloads_changed_at()
    assert corestage("rm", " A/Ears").stdout == "removed a/ears, which freed 25 kB\n"
    assert files_in(hub.home / "hub") | files_in(hub.home / "derived") == {
        hub.home / "hub/CACHEDIR.TAG"
    }
    assert model_files.downloads_changed_at() != before
    assert hub.asked == []


def test_what_another_program_downloaded_stays_unless_it_is_asked_for(hub):
    theirs = hub.download_as_another_program("a/ears", "model.safetensors")
    model_files.fetch("a/ears", "model.safetensors")
    pull("a/ears")
    folder = derive(theirs)
    assert listed()["a/ears"]["other_programs_files"] == 1
    result = corestage("rm", "a/ears")
    assert result.returncode == 1 and "--shared" in result.stderr
    assert theirs.read_text() == WHISPER["model.safetensors"]
    assert not folder.exists() and not model_files.find("a/ears", "config.json")
    assert corestage("rm", "a/ears", "--shared").returncode == 0
    assert not theirs.parents[2].exists()


def test_a_fork_with_the_same_revision_is_left_alone(hub):
    forks = [f"fork{i}/ears" for i in range(3)]
    for fork in forks:
        hub.publish(fork, WHISPER)
    pull(*forks)
    folders = [derive(model_files.require(fork, "model.safetensors")) for fork in forks]
    while forks:
        corestage("rm", forks.pop())
        assert [*listed()] == forks
        assert [folder for folder in folders if folder.exists()] == folders[: len(forks)]


def test_voices_and_quantisations_come_and_go_one_by_one(hub):
    amy, joe = pull_voices(hub)
    derive(derive(amy, "split") / "w")
    kept = derive(joe)
    parts = [f"m-Q8_0-0000{i}-of-00002.gguf" for i in (1, 2)]
    hub.publish("a/gguf", {name: name for name in ["m-Q4_K_M.gguf", *parts]})
    pull("a/gguf:Q4_K_M", "a/gguf:Q8_0")
    found = listed()
    assert {name: model["plugin"] for name, model in found.items()} == {
        AMY: "piper",
        JOE: "piper",
        "a/gguf:Q4_K_M": "chat",
        "a/gguf:Q8_0": "chat",
    }
    assert found[AMY]["derived_bytes"] > 40_000
    assert found["a/gguf:Q8_0"]["size_bytes"] == len("".join(parts))
    assert corestage("rm", AMY, "a/gguf:q8_0").returncode == 0
    assert [model.name for model in downloaded_models()] == ["a/gguf:Q4_K_M", JOE]
    assert [path for path in cache.cache_folder().iterdir() if path.is_dir()] == [kept]


def test_only_whole_models_that_a_plugin_runs_are_offered_to_a_server(hub):
    index = json.dumps({"weight_map": {"a": "1.safetensors", "b": "2.safetensors"}})
    half = {"config.json": WHISPER["config.json"], "model.safetensors.index.json": index}
    hub.publish("a/half", half | {"1.safetensors": "1"})
    hub.publish("a/bert", {"config.json": "not JSON", "model.safetensors": "b"})
    model_files.pull("a/half", [*half, "1.safetensors"])
    model_files.pull("a/ears", ["config.json"])
    for name in ("config.json", "model.safetensors"):
        hub.download_as_another_program("a/bert", name)
    assert downloaded_models() == []
    assert {name: m["complete"] for name, m in listed().items()} == {
        "a/ears": False,
        "a/half": False,
    }
    assert "a/bert" in listed("--all")
    pull("a/ears")
    assert [(model.name, model.plugin) for model in downloaded_models()] == [("a/ears", "whisper")]


def test_a_folder_of_the_users_loses_only_what_was_derived(hub, tmp_path):
    (own := tmp_path / "my model").mkdir()
    for name, content in WHISPER.items():
        (own / name).write_text(content)
    folder = derive(own / "model.safetensors")
    assert listed()[str(own)]["plugin"] == "whisper"
    assert corestage("rm", "./my model/", "--shared", cwd=tmp_path).returncode == 0
    assert not folder.exists() and len(files_in(own)) == 3


def test_a_model_in_use_or_a_wrong_name_stops_the_whole_command(hub):
    pull("a/ears")
    derive(pull_voices(hub)[0], held=True)
    assert listed()[AMY]["in_use"]
    assert "corestage unload" in corestage("rm", "a/ears", AMY).stderr
    assert "did you mean 'a/ears'" in corestage("rm", JOE, "a/ear").stderr
    assert "--unused" in corestage("rm").stderr
    assert len(listed()) == 3
    assert corestage("rm", AMY, "--force").returncode == 0
    assert AMY not in listed()


def test_only_what_nothing_can_use_is_pruned(hub, tmp_path):
    def file(name):
        (tmp_path / name).write_text(name)
        return tmp_path / name

    kept = [derive(file("a"), code=[file("code")]), derive(file("running"), held=True)]
    gone = [derive(file("deleted")), derive(file("changed")), derive(file("released"))]
    gone += [derive(gone[0] / "w"), derive(file("b"), code=[file("old code")])]
    gone.append(shutil.copytree(kept[0], f"{kept[0]}.draft"))
    (gone[2] / "manifest.json").write_text('{"stamp": [], "files": {}}')
    (tmp_path / "changed").write_text("retrained")
    for name in ("deleted", "running", "old code"):
        (tmp_path / name).unlink()
    for name in ("loudness", "holiday-0123456789abcdef"):
        kept.append(cache.cache_folder() / name)
        kept[-1].mkdir()
    assert "rm --unused" in corestage("models").stdout
    assert corestage("rm", "--unused").stdout.startswith("pruned 12")
    assert {path for path in cache.cache_folder().iterdir() if path.is_dir()} == set(kept)
    assert "rm --unused" not in corestage("models").stdout


def test_derived_files_follow_their_code_to_a_new_installation(hub, tmp_path):
    (source := tmp_path / "source").write_text("weights")
    (old := tmp_path / "old.so").write_text("code")
    folder = derive(source, code=[old])
    derive(source, code=[old.rename(tmp_path / "new.so")])
    corestage("rm", "--unused")
    assert folder.exists()


def test_a_server_says_what_it_has_loaded(toys, hub):
    pull("a/ears")
    found = listed("--server", toys.address)
    assert found["a/ears"]["loaded"] is False
    assert (found["chatter"]["loaded"], found["chatter"]["stages"]) == (True, ["the-chat"])


@pytest.mark.parametrize("preset", ["starter", "quality", "studio", "meetings"])
def test_the_size_of_each_presets_download_is_known(preset):
    config = load_preset(preset)
    models = {stage.model for stage in config.stages.values()} | {config.server.turn_model}
    assert all(download_size(model) for model in models - {""})
