import json
from types import SimpleNamespace

import huggingface_hub.constants
import pytest

from corestage_runtime import model_files

INDEX = json.dumps({"weight_map": {"a": "model-1.safetensors", "b": "model-2.safetensors"}})
WHOLE = {"model.safetensors": ""}
SHARDED = {
    "model.safetensors.index.json": INDEX,
    "model-1.safetensors": "",
    "model-2.safetensors": "",
}


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A pretend hub, and a real cache of it. Without `files`, it cannot be reached."""
    hub, cache = SimpleNamespace(files={}, asked=[]), tmp_path / "models--some--model"
    for folder in ("refs", "snapshots/abc"):
        (cache / folder).mkdir(parents=True)
    (cache / "refs/main").write_text("abc")

    def listing(model):
        hub.asked.append("the list")
        if not hub.files:
            raise ConnectionError
        return [*hub.files, "model.bin"]

    def download(model, name):
        hub.asked.append(name)
        (path := cache / "snapshots/abc" / name).write_text(hub.files[name])
        return path

    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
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
