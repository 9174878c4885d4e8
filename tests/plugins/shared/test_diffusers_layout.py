import json

import pytest

from corestage_runtime import model_files
from corestage_shared.pictures.diffusers_layout import Checkpoint, pull
from corestage_stages import InvalidRequest


@pytest.mark.parametrize(
    "index", [{"_class_name": ["mine", "Mine"]}, {"_class_name": "A", "unet": ["mine", "Mine"]}]
)
def test_a_checkpoints_own_code_is_refused(tmp_path, index):
    (tmp_path / "model_index.json").write_text(json.dumps(index))
    with pytest.raises(InvalidRequest, match="needs code of its own"):
        Checkpoint(str(tmp_path))


def test_pickled_weights_are_not_read(tmp_path):
    (tmp_path / "model_index.json").write_text('{"_class_name": "A", "vae": ["diffusers", "B"]}')
    (tmp_path / "vae").mkdir()
    (tmp_path / "vae/config.json").write_text('{"_class_name": "B"}')
    (tmp_path / "vae/diffusion_pytorch_model.bin").touch()
    with pytest.raises(InvalidRequest, match=r"has no vae/\*.safetensors"):
        Checkpoint(str(tmp_path)).check_whole()


def test_a_pull_takes_only_the_components_and_only_once(tmp_path, monkeypatch):
    wanted = {
        "model_index.json": '{"_class_name": "A", "vae": ["diffusers", "B"], "x": [null, null]}',
        "vae/config.json": '{"_class_name": "B"}',
        "vae/model.safetensors": "",
    }
    others = ["whole.safetensors", "vae/model.bin", "vae/model.fp16.safetensors", "vae/code.py"]
    fetched = []

    def fetch(model, name):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(wanted[name])
        fetched.append(name)
        return tmp_path / name

    monkeypatch.setattr(model_files, "fetch", fetch)
    monkeypatch.setattr(model_files, "published", lambda _: [*others, *reversed(wanted)])
    monkeypatch.setattr(
        model_files, "find", lambda _, name: tmp_path / name if name in fetched else None
    )
    pull("some/model")
    assert (set(fetched), fetched[-1]) == (set(wanted), "vae/model.safetensors")
    monkeypatch.delattr(model_files, "published")
    pull("some/model")


def test_a_gguf_file_is_pulled_in_place_of_the_transformers_weights(tmp_path, monkeypatch):
    published = {
        "model_index.json": '{"_class_name": "A", "transformer": ["diffusers", "B"]}',
        "transformer/config.json": '{"_class_name": "B"}',
        "transformer/model.safetensors.index.json": '{"weight_map": {"a": "model-1.safetensors"}}',
        "transformer/model-1.safetensors": "",
    }
    replacements = {"a-Q4_0.gguf": "", "a-Q8_0.gguf": ""}

    def fetch(model, name, pull_as=""):
        (path := tmp_path / model / "0" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text((published | replacements)[name])
        return path

    monkeypatch.setattr(model_files, "fetch", fetch)
    monkeypatch.setattr(model_files, "_snapshots", lambda model: tmp_path / model)
    monkeypatch.setattr(model_files, "find", lambda m, n: next(tmp_path.glob(f"{m}/0/{n}"), None))
    monkeypatch.setattr(
        model_files, "published", lambda m, **_: [*(published if m == "a/b" else replacements)]
    )
    pull("a/b", settings := {"transformer": "c/d:Q4_0"})
    fetched = {path.name for path in tmp_path.rglob("*.*")}
    assert fetched == {"model_index.json", "config.json", "a-Q4_0.gguf"}
    assert Checkpoint("a/b", settings).weights("transformer") == [tmp_path / "c/d/0/a-Q4_0.gguf"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"transformer": "a.safetensors"}, "transformer must be a GGUF file"),
        ({"transformer": "absent.gguf"}, "found no file absent.gguf"),
        ({"transformer_2": "a.gguf"}, "has no transformer_2 for a.gguf to replace"),
    ],
)
def test_a_replacement_that_cannot_serve_is_refused(tmp_path, settings, message):
    index = {"_class_name": "A", "transformer": ["diffusers", "B"]}
    (tmp_path / "model_index.json").write_text(json.dumps(index))
    (tmp_path / "transformer").mkdir()
    (tmp_path / "transformer/config.json").write_text('{"_class_name": "B"}')
    with pytest.raises(InvalidRequest, match=message):
        pull(str(tmp_path), settings)
