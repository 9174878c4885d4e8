import threading

import numpy as np
import pytest

from corestage.deployment import turn_model
from corestage.deployment.config import load_config
from corestage_runtime import model_files
from corestage_stages import InvalidRequest, Unavailable
from tests.support.servers import toy_config, wait_for
from tests.support.smart_turn import stand_in


@pytest.mark.parametrize("name", ["models", "./models/smart-turn-v3.2-cpu.onnx"])
def test_a_config_may_name_a_folder_or_a_file_beside_it(tmp_path, name):
    (tmp_path / "models").mkdir()
    stand_in(tmp_path / "models", 0.75)
    (config := tmp_path / "config.toml").write_text(f'server.turn_model = "{name}"\n{toy_config()}')
    assert turn_model.load(load_config(config).server.turn_model)(np.zeros(9, "f")) == 0.75


def test_a_missing_or_damaged_file_stops_the_start(tmp_path):
    for absent in (str(tmp_path), "models/absent.onnx"):
        with pytest.raises(InvalidRequest, match="is neither a file nor a folder with smart-turn"):
            turn_model.start(absent)
    (file := tmp_path / "cut.onnx").write_bytes(stand_in(tmp_path, 0.5).read_bytes()[:40])
    with pytest.raises(InvalidRequest, match=r"cut\.onnx is not a Smart Turn v3 model"):
        turn_model.start(str(file))


def test_only_a_start_downloads_and_it_neither_waits_nor_fails(monkeypatch, caplog):
    asked, given_up = [], threading.Event()

    def fetch(model, name):
        asked.append(model)
        given_up.wait(60)
        raise Unavailable("no network")

    monkeypatch.setattr(model_files, "fetch", fetch)
    assert (turn_model.load("nobody/absent"), asked) == (None, [])
    turn_model.start("nobody/absent")
    assert not caplog.text
    given_up.set()
    wait_for(lambda: "will do without Smart Turn: no network" in caplog.text)
    assert asked == ["nobody/absent"]
