"""Programs of other makers that some tests need. `.ci/run` installs them."""

import shutil
import subprocess

import pytest


def run(program, *arguments, **how):
    """Its output. The test is skipped when the program is missing."""
    if not shutil.which(program):
        pytest.skip(f"{program} is not on the PATH")
    how = {"check": True, "stdout": subprocess.PIPE, "text": True} | how
    return subprocess.run([program, *map(str, arguments)], **how).stdout
