"""The code of docs/engine-tutorial.md, as it is written there."""

import re

import pytest

from tests.support.pages import page, shell, write_files

PAGE = page("engine-tutorial.md")


@pytest.mark.slow  # it installs a package
def test_the_tutorial_goes_from_an_empty_folder_to_text_and_matches_transformers(tmp_path):
    write_files(PAGE, tmp_path)
    script = "".join(re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL))
    assert "python check.py" in script
    assert f"It prints `{shell(script, tmp_path).splitlines()[-1].strip()}`" in PAGE
