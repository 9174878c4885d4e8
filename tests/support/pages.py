"""Follow a tutorial as its reader would."""

import os
import re
import subprocess
import sys
from pathlib import Path

# So that our own environment stays as it is.
_INSTALL_BESIDE = 'pip() { command pip "$@" --target site; }\n'


def page(name):
    return (Path(__file__).parents[2] / "docs" / name).read_text()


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
