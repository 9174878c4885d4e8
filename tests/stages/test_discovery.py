"""Installed plugins that share a name."""

import sys
from dataclasses import replace

import pytest

from corestage_stages import Audio, InvalidRequest, hookimpl
from corestage_stages.discovery import all_plugins, plugin_named


@pytest.fixture
def rival(tmp_path):
    """A folder in which another distribution has a plugin called `piper`."""
    (info := tmp_path / "old_piper-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: old-piper\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[corestage]\npiper = toy_chat\n")
    return str(tmp_path)


@pytest.mark.parametrize("first", [True, False])
def test_a_built_in_plugin_hides_another_of_its_name(rival, first, monkeypatch):
    monkeypatch.setattr(sys, "path", [rival, *sys.path] if first else [*sys.path, rival])
    (listed,) = [plugin for plugin in all_plugins() if plugin.name == "piper"]
    for plugin in (listed, plugin_named("piper")):
        assert plugin.distribution.startswith("corestage ")


def test_the_other_serves_where_corestage_is_not_installed(rival, monkeypatch):
    import toy_chat  # noqa: F401

    monkeypatch.setattr(sys, "path", [rival])
    assert plugin_named("piper").distribution == "old-piper 1.0"


@pytest.mark.parametrize(
    ("slip", "complaint"),
    [
        ({"takes": Audio}, r"takes must be a tuple, such as \(Audio,\)"),
        ({"precisions": "int8"}, "precisions must be a tuple"),
        ({"options": ["live"]}, "options must be a dict"),
    ],
)
def test_a_slip_in_a_declaration_is_named(slip, complaint, monkeypatch):
    import toy_chat

    slipped = replace(*toy_chat.corestage_stages(), **slip)
    monkeypatch.setattr(toy_chat, "corestage_stages", hookimpl(lambda: [slipped]))
    with pytest.raises(InvalidRequest, match=complaint):
        plugin_named("toy-chat")
