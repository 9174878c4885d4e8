import json

import huggingface_hub
import pytest

from corestage_runtime import model_files

INDEX = json.dumps({"weight_map": {"a": "model-1.safetensors", "b": "model-2.safetensors"}})
WHOLE = {"model.safetensors": ""}
SHARDED = {
    "model.safetensors.index.json": INDEX,
    "model-1.safetensors": "",
    "model-2.safetensors": "",
}


@pytest.mark.parametrize("weights", [WHOLE, SHARDED], ids=["whole", "sharded"])
def test_a_pull_asks_only_for_files_that_exist_and_only_once(weights, tmp_path, monkeypatch):
    published, asked = {"config.json": "{}", "extra.json": "{}", **weights}, []

    def download(model, name):
        asked.append(name)
        (tmp_path / name).write_text(published[name])
        return tmp_path / name

    monkeypatch.setattr(huggingface_hub, "list_repo_files", lambda model: [*published, "model.bin"])
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(
        huggingface_hub, "try_to_load_from_cache", lambda _, name: str(tmp_path / name)
    )
    for _ in range(2):
        model_files.pull_checkpoint("some/model", ["config.json"], ["absent.jinja", "extra.json"])
    assert asked == list(published)
