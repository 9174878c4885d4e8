"""The example in docs/clients.md, as it is written there."""

import re

import pytest

from tests.support.pages import page


@pytest.mark.filterwarnings("ignore::corestage.TruncatedWarning")
def test_the_example_speaks_hears_and_chats(starter, tmp_path, monkeypatch, capsys):
    section = page("clients.md").partition("## Python")[2]
    example = re.search(r"```python\n(.*?)```", section, re.DOTALL)[1]
    monkeypatch.chdir(tmp_path)
    exec(example.replace("127.0.0.1:50051", starter.address), {})
    heard, reply = capsys.readouterr().out.split("\n", 1)
    assert "kettle" in heard.lower()
    assert reply.strip()
