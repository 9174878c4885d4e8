"""One server hears and speaks, while its `openai` stage has another write the replies."""

import httpx2
import pytest

from corestage import TurnReport
from corestage_stages import Audio, CorestageError
from tests.support.chat_server import chat_server, chunk
from tests.support.servers import serve, toy_config

KEY = "sk-sesame-0123456789"
TOOL = {"type": "function", "function": {"name": "light"}}


def config(ours, scripted):
    return f"""{toy_config(kinds=("asr", "ar", "vocoder"))}
[stages.ours]
plugin = "openai"
model = "chatter"
settings.base_url = "{ours.url}/v1/"
[stages.scripted]
plugin = "openai"
model = "big"
settings = {{ base_url = "{scripted.url}", api_key_variable = "LLM_KEY" }}
[pipelines]
chat.stages = ["ours"]
big.stages = ["scripted"]
talk.stages = ["the-asr", "scripted", "the-ar", "the-vocoder"]
"""


def test_tools_and_conversations_go_through_it_and_its_key_stays_hidden(toys, question, capfd):
    with chat_server() as scripted, serve(config(toys, scripted), env={"LLM_KEY": KEY}) as server:
        messages = [{"role": "user", "content": "light please"}]
        ask = server.openai.chat.completions.create
        called = ask(model="chat", messages=messages, tools=[TOOL]).choices[0].message
        messages += [
            called,
            {"role": "tool", "tool_call_id": called.tool_calls[0].id, "content": "on"},
        ]
        answer = ask(model="chat", messages=messages, tools=[TOOL])
        assert answer.choices[0].message.content == "chatter on "

        scripted.events = [chunk(reasoning="Three whole words."), chunk("stop", content="Yes.")]
        thoughtful = ask(model="big", messages=messages, reasoning_effort="low")
        assert thoughtful.choices[0].message.reasoning_content == "Three whole words."
        assert (scripted.key, scripted.body["reasoning_effort"]) == (f"Bearer {KEY}", "low")
        items = [output.item for output in server.client.talk([question])]
        assert [item.reply for item in items if isinstance(item, TurnReport)] == ["Yes."]
        assert sum(item.seconds for item in items if isinstance(item, Audio)) == pytest.approx(0.1)

        scripted.status, scripted.events = 500, [f"we dislike {KEY}"]
        with pytest.raises(CorestageError, match=r"we dislike \[key\]"):
            list(server.client.chat("Hello.", pipeline="big"))
        shown = [httpx2.get(server.url + path).text for path in ("/v1/stages", "/metrics")]
    assert KEY not in "".join([*shown, *capfd.readouterr()])
