"""Read the manual's pages, and follow a tutorial as its reader would."""

import os
import re
import subprocess
import sys
from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [
    ROOT / "README.md",
    *sorted(ROOT.glob("docs/*.md")),
    *sorted(ROOT.glob("examples/*/README.md")),
]
# So that our own environment stays as it is.
_INSTALL_BESIDE = 'pip() { command pip "$@" --target site; }\n'


def page(name):
    return (ROOT / "docs" / name).read_text()


@cache
def tokens(path):
    return MarkdownIt().enable("table").parse(path.read_text())


def blocks(path, language):
    return [token.content for token in tokens(path) if token.info == language]


def commands(script):
    """Its lines, with those that are continued joined."""
    return [line for line in script.replace("\\\n", "").splitlines() if line]


def write_files(text, folder):
    """Each block of code that starts with a file's name."""
    for name, content in re.findall(r"```\w+\n# (\w+\.\w+)\n(.*?)```", text, re.DOTALL):
        (folder / name).write_text(content)


def shell(script, folder):
    """Gives what it prints. A plain `pip install` goes to the folder's `site`, which is in use."""
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "PYTHONPATH": str(folder / "site")}
    command = ["bash", "-ec", _INSTALL_BESIDE + script]
    return subprocess.check_output(command, cwd=folder, env=env, text=True)
