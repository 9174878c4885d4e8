"""The conformance kit finds what it is meant to, and the API's version is checked."""

import re
from types import SimpleNamespace

import pytest

from corestage_stages import Audio, GeneratorStage, StageSpec, StageType, Text, discovery, hookimpl
from corestage_stages.testing import check_stage


class Shouter(GeneratorStage):
    def __init__(self, spec):
        self.flaw, self.busy, self.said = spec.model, False, ""

    async def run(self, request, context):
        if self.flaw == "trusts options":
            int(request.options.get("volume", 1))
        stuck, self.busy, self.said = self.busy, True, ""
        items = context.inputs
        if self.flaw == "waits for the end":
            yield Text("".join([item.text.upper() async for item in items]))
        async for item in items:
            self.said += item.text
            yield Text(item.text.upper() + "!" * (self.flaw == "depends on cuts"))
        if self.flaw == "shares state":
            yield Text(self.said)
        if self.flaw == "never cleans up" and stuck:
            raise RuntimeError("still busy")
        self.busy = False


def check(flaw, gives=Text):
    options = {"volume": ""}
    kind = StageType(kind="ar", takes=(Text,), gives=(gives,), load=Shouter, options=options)
    check_stage(kind, StageSpec(model=flaw), [Text("one two")], [Text("three")], streams=True)


def test_only_a_stage_that_gives_what_it_declares_passes():
    check("none")
    with pytest.raises(AssertionError, match="undeclared Text"):
        check("none", gives=Audio)


@pytest.mark.parametrize(
    ("flaw", "finding"),
    [
        ("waits for the end", "streaming: .*until its input had ended"),
        ("depends on cuts", "streaming: .*smaller pieces"),
        ("never cleans up", "cancellation: .*still busy"),
        ("trusts options", "bad input: .*nonsense for volume"),
        ("shares state", "shared state: .*beside others"),
    ],
)
def test_each_flaw_is_found(flaw, finding):
    with pytest.raises(AssertionError, match=finding):
        check(flaw)


@pytest.mark.parametrize(
    ("version", "error"),
    [
        ("1.0", "^$"),
        ("1.1", "^$"),
        ("1.2", "^$"),
        ("1.10", "plugin API 1.10, and this Corestage has 1.6; upgrade Corestage"),
        ("0.9", "upgrade the plugin"),
        (1, 'must be a version such as "1.6"'),
    ],
)
def test_a_plugin_for_another_api_is_refused_with_both_versions(version, error):
    kind = StageType(kind="ar", takes=(Text,), gives=(Text,), load=Shouter)
    module = SimpleNamespace(CORESTAGE_API=version, corestage_stages=hookimpl(lambda: [kind]))
    plugin = discovery._load(SimpleNamespace(name="p", dist=None, load=lambda: module))
    assert re.search(error, plugin.error)
