"""The wheel imports only what it declares. Other tests cannot tell, as theirs are installed too."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).parents[1]
CONFIG = tomllib.loads((ROOT / "pyproject.toml").read_text())


def project_name(requirement):
    return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")


def imports(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


def test_every_import_is_of_a_declared_package():
    project, wheel = CONFIG["project"], CONFIG["tool"]["scikit-build"]["wheel"]
    extras = project["optional-dependencies"]
    declared = set(map(project_name, project["dependencies"] + extras["cjk"] + extras["diffusion"]))
    known = {*sys.stdlib_module_names, *(Path(folder).name for folder in wheel["packages"])}
    known |= declared  # most have their project's name, and the `cjk` extra is not installed
    for module, projects in packages_distributions().items():
        if declared.intersection(map(project_name, projects)):
            known.add(module)
    files = [path for folder in wheel["packages"] for path in (ROOT / folder).rglob("*.py")]
    shipped = [f for f in files if not any(part in f.as_posix() for part in wheel["exclude"])]
    assert len(shipped) > 100
    assert [(f, name) for f in shipped for name in imports(f) if name not in known] == []
