"""`corestage_runtime.__all__` is all that the built-in plugins use of it, and is cheap to have."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import corestage_runtime
import corestage_stages
from corestage_runtime import model_files

PLUGINS = Path(__file__).parents[2] / "plugins"
PUBLIC = {
    f"{module.__name__}.{name}"
    for module in (corestage_runtime, corestage_stages, model_files)
    for name in module.__all__
}


def names_used(source):
    """Of ours: by import, as an attribute of `model_files`, or in a string that names a module."""
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.ImportFrom(module=str(module)):
                found = [f"{module}.{alias.name}" for alias in node.names]
            case ast.Import():
                found = [alias.name for alias in node.names]
            case ast.Attribute(value=ast.Name(id="model_files")):
                found = [f"corestage_runtime.model_files.{node.attr}"]
            case ast.Constant(value=str(text)):
                found = [text]
            case _:
                found = []
        yield from (n for n in found if n.startswith(("corestage_runtime", "corestage_stages")))


@pytest.fixture(scope="module")
def used():
    return {path: set(names_used(path.read_text())) for path in PLUGINS.rglob("*.py")}


def test_built_in_plugins_use_only_public_names(used):
    assert {path: names - PUBLIC for path, names in used.items() if names - PUBLIC} == {}


def test_nothing_is_promised_that_no_built_in_plugin_uses(used):
    spare = {name for name in PUBLIC.difference(*used.values()) if "runtime" in name}
    assert spare == set()


@pytest.mark.parametrize(
    "source",
    [
        "from corestage_runtime.native import Pool",
        "from corestage_runtime import native",
        "def load(): import corestage_runtime.ops",
        "model_files.downloads_changed_at",
        "CODE = ['corestage_runtime.ops.builder']",
    ],
)
def test_each_way_to_a_private_name_is_seen(source):
    assert set(names_used(source)) - PUBLIC


def test_every_public_name_resolves_and_no_other():
    assert all(hasattr(corestage_runtime, name) for name in corestage_runtime.__all__)
    with pytest.raises(ImportError, match="Cutter"):
        from corestage_runtime import Cutter  # noqa: F401


def test_what_precedes_pinning_and_a_plugins_declarations_need_only_the_standard_library():
    script = (
        "import corestage_runtime.machine.child, corestage_runtime.machine.pinning\n"
        "from corestage_runtime import KERNEL_SETTINGS, RECOGNITION_OPTIONS"
    )
    stages = Path(corestage_runtime.__file__).parents[1]
    subprocess.run([sys.executable, "-S", "-c", script], cwd=stages, check=True)  # no packages
