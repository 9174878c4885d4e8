"""`corestage voices`, with a pretend hub."""

import json
from types import SimpleNamespace

import huggingface_hub.constants
import pytest

from tests.support.servers import corestage, toy_config
from tests.support.voices import add

AMY, EVA = "en_US-amy-low", "de_DE-eva_k-x_low"


def entry(name, speakers):
    code, _, quality = name.split("-")
    sizes = {f"{name}.onnx": 60_000_000, f"{name}.onnx.json": 4000, "MODEL_CARD": 300}
    files = {path: {"size_bytes": size} for path, size in sizes.items()}
    return {
        "language": {"code": code},
        "quality": quality,
        "num_speakers": speakers,
        "files": files,
    }


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    """Its cache holds the files of one voice. Without an `index`, it cannot be reached."""
    hub = SimpleNamespace(asked=[], index={AMY: entry(AMY, 1), EVA: entry(EVA, 3)})
    snapshot = tmp_path / "models--rhasspy--piper-voices/snapshots/abc"
    (voice := snapshot / "en/en_US/amy/low").mkdir(parents=True)
    config = dict.fromkeys(("audio", "espeak", "num_speakers", "num_symbols", "phoneme_id_map"), 1)
    (voice / f"{AMY}.onnx.json").write_text(json.dumps(config | {"language": {"code": "en_US"}}))
    (voice / f"{AMY}.onnx").touch()

    def download(model, name="the list", revision="main"):
        hub.asked.append((model, name))
        if not hub.index:
            raise ConnectionError
        (snapshot / name).write_text(json.dumps(hub.index))
        return snapshot / name

    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_ASSETS_CACHE", str(tmp_path / "assets"))
    monkeypatch.setattr(huggingface_hub, "list_repo_files", download)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    return hub


def listed(*flags):
    result = corestage("voices", *flags, "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)["voices"]


def names(*flags):
    return [voice["name"] for voice in listed(*flags)]


def test_a_server_lists_its_models_voices_and_those_stored_for_it(cloning):
    add("Anna")
    there = ["--server", cloning.address]
    assert [(v["name"], v["languages"], v["model"]) for v in listed(*there)] == [
        ("ada", ["en-GB"], "toy"),
        ("uwe", ["de"], "toy"),
        ("Anna", ["en", "de"], "cloner"),
    ]
    assert listed("list", *there) == listed(*there)
    assert names(*there, "--model=cloner") == ["Anna"]
    assert names(*there, "--language=EN_gb") == names(*there, "--language=en") == ["ada", "Anna"]
    assert names(*there, "--language=en-US") == ["Anna"]
    assert names(*there, "--language=de-CH") == ["uwe", "Anna"]


def test_a_model_is_listed_from_its_files_beside_stored_voices_that_it_cannot_use(hub):
    add("[b]Anna", "--language=de")
    assert listed("--model", AMY) == [
        {"name": AMY, "languages": ["en-US"], "speakers": [], "model": AMY, "stored": False},
        {"name": "[b]Anna", "languages": ["de"], "speakers": [], "model": "", "stored": True},
    ]
    table = corestage("voices", "--model", AMY).stdout
    assert "[b]Anna (stored) de 1 needs a model that clones" in " ".join(table.split())
    assert not hub.asked


def test_a_config_lists_what_it_can_and_warns_of_the_rest(hub, folder, tmp_path):
    add("bob")
    next(folder.iterdir()).write_text("damaged")
    add("anna")
    more = f"""
        [stages.cloner]
        model = "cloner"
        lazy = true
        [stages.absent]
        model = "some/model"
        [stages.eva]
        model = "{EVA}"
        kind = "ar"
    """
    (config := tmp_path / "c.toml").write_text(toy_config() + more)
    result = corestage("voices", "--config", config, "--json")
    voices = [(voice["name"], voice["model"]) for voice in json.loads(result.stdout)["voices"]]
    assert voices == [("ada", "toy"), ("uwe", "toy"), ("anna", "cloner")]
    for warning in ("corestage pull some/model", f"corestage pull {EVA}", ".voice is damaged"):
        assert warning in result.stderr
    assert not hub.asked


def test_nothing_is_downloaded_to_be_listed(hub):
    add("anna")
    assert names() == names("--preset=quality") == ["anna"]
    for model in ("some/model", EVA):
        result = corestage("voices", "--model", model)
        assert result.returncode == 1 and f"corestage pull {model}" in result.stderr
    assert not hub.asked


def test_the_hubs_catalogue_tells_what_is_downloaded(hub):
    hub.index["xx_XX-odd-low"] = {"quality": "low"}
    eva, amy = listed("--hub")
    assert eva == {
        "name": EVA,
        "language": "de-DE",
        "quality": "x_low",
        "speaker_count": 3,
        "size_bytes": 60_004_000,
        "downloaded": False,
    }
    assert amy["downloaded"]
    assert hub.asked == [("rhasspy/piper-voices", "voices.json")]
    table = corestage("voices", "list", "--hub", "--language=en").stdout
    assert table.splitlines()[1].split() == [AMY, "en-US", "low", "1", "60", "MB", "yes"]
    assert EVA not in table


def test_a_hub_out_of_reach_or_two_sources_get_one_line(hub):
    hub.index = {}
    (line,) = corestage("voices", "--hub").stderr.splitlines()
    assert line.startswith("error: could not download voices.json from rhasspy/piper-voices (")
    assert line.endswith("; check the name and the network")
    assert "give one of" in corestage("voices", "--hub", "--preset=starter").stderr
