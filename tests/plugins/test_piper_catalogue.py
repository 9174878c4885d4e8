import json

import pytest

from corestage_piper.catalogue import Catalogue
from corestage_stages import InvalidRequest, Request


def add_voice(folder, name, language):
    config = dict.fromkeys(["audio", "num_speakers", "num_symbols", "phoneme_id_map"], 1)
    (folder / f"{name}.onnx").touch()
    (folder / f"{name}.onnx.json").write_text(json.dumps(config | {"espeak": {"voice": language}}))


@pytest.mark.parametrize("asked", [Request(voice="anna"), Request(language="de")])
def test_a_voice_that_arrives_later_can_be_chosen_and_the_default_stays(tmp_path, asked):
    add_voice(tmp_path, "zoe", "en")
    catalogue = Catalogue(str(tmp_path))
    default = catalogue.default
    with pytest.raises(InvalidRequest):
        catalogue.choose(asked)
    add_voice(tmp_path, "anna", "de")
    assert catalogue.choose(asked).name == "anna"
    assert catalogue.choose(Request()) is default
