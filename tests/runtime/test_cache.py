import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from corestage_runtime.weights.cache import derived
from corestage_stages import Unavailable


class Recipe:
    def __init__(self, folder):
        self.source, self.code, self.builds = folder / "source", folder / "recipe_code.py", 0
        self.source.write_text("weights")
        self.code.write_text("version = 1")

    def build(self, folder):
        self.builds += 1
        time.sleep(0.05)
        (folder / "graph").write_text(self.source.read_text().upper())

    def get(self):
        return derived("thing", [self.source], ["recipe_code"], self.build) / "graph"


@pytest.fixture
def recipe(tmp_path, monkeypatch):
    monkeypatch.setenv("CORESTAGE_CACHE", str(tmp_path / "cache"))
    recipe = Recipe(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    return recipe


def test_callers_at_once_and_later_share_one_build(recipe):
    with ThreadPoolExecutor(3) as pool:
        paths = list(pool.map(lambda _: recipe.get(), range(6)))
    assert {path.read_text() for path in paths} == {"WEIGHTS"}
    assert recipe.builds == 1


@pytest.mark.parametrize(
    "damage",
    [
        lambda graph: graph.write_text("WEIGHTZ"),
        lambda graph: graph.write_text(""),
        lambda graph: graph.unlink(),
        lambda graph: graph.with_name("manifest.json").write_bytes(b"\xff{"),
        lambda graph: graph.with_name("manifest.json").unlink(),
    ],
)
def test_damage_is_rebuilt(recipe, damage):
    damage(recipe.get())
    assert recipe.get().read_text() == "WEIGHTS"
    assert recipe.builds == 2


def test_new_weights_or_new_code_replace_the_old_build(recipe):
    first = recipe.get()
    recipe.source.write_text("retrained")
    assert recipe.get() == first
    assert first.read_text() == "RETRAINED"
    recipe.code.write_text("version = 2")
    recipe.get()
    assert recipe.builds == 3


def test_a_new_library_replaces_the_old_build_though_its_size_and_time_are_the_same(recipe):
    library = recipe.source.with_name("core.so")
    for content in (b"old", b"old", b"new"):
        library.write_bytes(content)
        os.utime(library, (0, 0))
        derived("thing", [recipe.source], [library], recipe.build)
    assert recipe.builds == 2


def test_code_that_cannot_be_found_is_not_left_out_of_the_key(recipe):
    with pytest.raises(ModuleNotFoundError, match="renamed_module"):
        derived("thing", [recipe.source], ["renamed_module"], recipe.build)


def test_a_failed_build_leaves_nothing_and_says_why(recipe, tmp_path):
    def fill_the_disk(folder):
        (folder / "graph").write_text("half")
        raise OSError(28, "No space left on device")

    with pytest.raises(Unavailable, match="the disk is full"):
        derived("thing", [recipe.source], [], fill_the_disk)
    assert not any(path.is_dir() for path in (tmp_path / "cache").iterdir())
