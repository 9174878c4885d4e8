"""What a chat stage gives beside its text, on the way to the client."""

import json

import pytest

from corestage.v1.ar_pb2 import GenerateRequest, GenerateResponse
from corestage.wire import codec
from corestage_stages import Audio, Finish, Logprob, Message, Reasoning, ToolCall, whole_calls
from tests.support.servers import TOY_CHAT, serve, toy_config

TOOLS = json.dumps([{"type": "function", "function": {"name": name}} for name in ("on", "dim")])


@pytest.fixture(scope="module")
def speaking():
    with serve(toy_config() + TOY_CHAT.replace('"the-asr", ', "")) as server:
        yield server


@pytest.mark.parametrize(
    ("carrier", "item"),
    [
        (GenerateRequest, Message("assistant", "", (ToolCall("a", "f", "{}"),))),
        (GenerateRequest, Message("tool", "done", tool_call_id="a")),
        (GenerateResponse, ToolCall("a", "f", "{", more=True)),
        (GenerateResponse, Reasoning("Hm.")),
        (GenerateResponse, Logprob(b"\xe2", -1.5, (Logprob(b"a", -0.5),))),
    ],
)
def test_it_crosses_the_wire(carrier, item):
    assert codec.unpack(carrier.FromString(codec.pack(carrier, item).SerializeToString())) == item


@pytest.mark.parametrize("preamble", ["", "One moment"])
def test_calls_and_thoughts_reach_the_client_unspoken(speaking, preamble):
    def run(**options):
        asked = [Message("user", "on and dim")]
        return [o.item for o in speaking.client.run(asked, pipeline="talk", options=options)]

    def seconds(items):
        return sum(item.seconds for item in items if isinstance(item, Audio))

    items = run(tools=TOOLS, arguments='{"room": 1}', thought="Long thoughts.", preamble=preamble)
    calls = [(call.name, call.arguments, call.more) for call in whole_calls(items)]
    assert calls == [("on", '{"room": 1}', False), ("dim", '{"room": 1}', False)]
    assert Reasoning("Long thoughts.") in items
    assert [item.reason for item in items if isinstance(item, Finish)] == ["tool_calls"]
    assert seconds(items) == (seconds(run(reply=preamble)) if preamble else 0)
