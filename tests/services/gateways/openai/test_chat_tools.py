"""Tools, structured replies and the Responses API, through the official SDK.

The client refuses any reply, chunk or event that does not fit the SDK's own types.
"""

import asyncio
import json
import math
from typing import Literal

import jsonschema
import openai
import pytest
from pydantic import BaseModel

from corestage import AsyncClient
from corestage.bench.suite.structured_cases import CASES
from corestage_stages import ToolCall, whole_calls
from tests.support.servers import corestage, wait_for

pytestmark = pytest.mark.filterwarnings("ignore:deprecated")  # the SDK's word on completions


class Light(BaseModel):
    room: Literal["kitchen", "hall"]
    on: bool


ASKED = {"model": "gpt-4o", "messages": [{"role": "user", "content": "Turn on the hall light."}]}
LIGHT = openai.pydantic_function_tool(Light)
FLAT = [{"type": "function", "name": name} for name in ("on", "dim")]
NESTED = [{"type": "function", "function": {"name": name}} for name in ("on", "dim")]
SCRIPT = {"thought": "Hm.", "preamble": "One moment.", "arguments": '{"a": 1}', "reply": "Got"}


@pytest.fixture
def real(starter):
    return starter.openai


@pytest.fixture
def toy(toys):
    return toys.openai


def shaped(schema):
    return {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}


def test_parse_gives_objects(real):
    parse = real.chat.completions.parse
    assert isinstance(parse(**ASKED, response_format=Light).choices[0].message.parsed, Light)
    named = {"type": "function", "function": {"name": "Light"}}
    (choice,) = parse(**ASKED, tools=[LIGHT], tool_choice=named).choices
    (call,) = choice.message.tool_calls
    assert isinstance(call.function.parsed_arguments, Light)
    assert (choice.finish_reason, choice.message.content) == ("tool_calls", None)
    with real.responses.stream(model="", input="Hall light.", text_format=Light) as events:
        assert isinstance(events.get_final_response().output_parsed, Light)


@pytest.mark.parametrize(("question", "schema"), [CASES[4], CASES[19], CASES[-1]])
def test_a_reply_that_runs_out_of_tokens_says_so_and_still_fits(real, question, schema):
    (choice,) = real.chat.completions.create(
        model="",
        messages=[{"role": "user", "content": question}],
        response_format=shaped(schema),
        max_tokens=32,
    ).choices
    jsonschema.validate(json.loads(choice.message.content), schema)
    assert choice.finish_reason == "length"


@pytest.mark.parametrize(
    ("schema", "keyword"),
    [
        ({"type": "array", "uniqueItems": True}, "uniqueItems"),
        ({"type": "array", "uniqueItems": True, "x-guidance": {"lenient": True}}, "uniqueItems"),
        ({"type": "string", "pattern": "(?=a)"}, "pattern"),
        ({"type": "string", "format": "zip"}, "format: zip"),
        ({"oneOf": [{}, {}]}, "oneOf"),
    ],
)
def test_a_schema_that_cannot_be_enforced_is_refused_by_its_keyword(real, schema, keyword):
    with pytest.raises(openai.BadRequestError, match=keyword):
        real.chat.completions.create(**ASKED, response_format=shaped(schema), stream=True)


def test_choices_differ_and_stream_as_they_are_whole(real):
    asked = ASKED | {"n": 3, "seed": 1, "temperature": 1.5, "max_tokens": 6, "stop": "never said"}
    asked |= {"logprobs": True, "top_logprobs": 3, "extra_body": {"top_k": -1, "min_p": 0.01}}
    whole = real.chat.completions.create(**asked)
    with real.chat.completions.stream(**asked, stream_options={"include_usage": True}) as events:
        streamed = events.until_done().current_completion_snapshot
    assert len({choice.message.content for choice in whole.choices}) == 3
    assert streamed.usage == whole.usage
    for one, other in zip(whole.choices, streamed.choices, strict=True):
        assert (one.message.content, one.logprobs) == (other.message.content, other.logprobs)
        assert (
            b"".join(bytes(t.bytes) for t in one.logprobs.content).decode() == one.message.content
        )
        for token in one.logprobs.content:
            top = [math.exp(t.logprob) for t in token.top_logprobs]
            assert 1 >= sum(top) > top[0] >= top[1] >= top[2]
            assert top[0] >= math.exp(token.logprob)


def test_a_bias_steers_the_reply_and_a_penalty_wears_it_down(real):
    def repeats(**more):
        asked = {"model": "", "prompt": "Well,", "max_tokens": 30, "logit_bias": {"504": 30}}
        return real.completions.create(**asked, **more).choices[0].text.count("The")

    assert 0 < repeats(frequency_penalty=2) < repeats() == 30


def test_a_completion_continues_each_prompt(real):
    asked = {"model": "", "prompt": ["One, two, three,", "A, B, C,"], "max_tokens": 2}
    whole = real.completions.create(**asked, logprobs=1)
    assert [choice.text for choice in whole.choices] == [" four,", " D,"]
    assert whole.choices[1].logprobs.text_offset == [8, 10]
    # The SDK's type has no room for the null finish_reason that OpenAI's own chunks have.
    with openai.OpenAI(base_url=real.base_url, api_key="-") as lax:
        chunks = [c.choices[0] for c in lax.completions.create(**asked, stream=True, echo=True)]
    assert "".join(chunk.text for chunk in chunks if chunk.index) == "A, B, C, D,"


def test_a_chat_with_parallel_calls_goes_round(toy):
    messages = [{"role": "user", "content": "on and dim"}]
    asked = {"model": "", "messages": messages, "tools": NESTED, "seed": -1}
    asked["extra_body"] = {"options": SCRIPT}
    with toy.chat.completions.stream(**asked) as events:
        deltas = [e.arguments_delta for e in events if e.type.endswith("arguments.delta")]
        streamed = events.get_final_completion()
    assert deltas == ["{", '"a": 1}'] * 2
    for reply in (streamed, toy.chat.completions.create(**asked)):
        message = reply.choices[0].message
        calls = [(call.function.name, call.function.arguments) for call in message.tool_calls]
        assert calls == [("on", '{"a": 1}'), ("dim", '{"a": 1}')]
        assert (message.content, message.reasoning_content) == ("One moment. ", "Hm.")
    messages.append(message.model_dump() | {"content": None})
    messages += [
        {"role": "tool", "tool_call_id": call.id, "content": call.function.name}
        for call in message.tool_calls
    ]
    assert toy.chat.completions.create(**asked).choices[0].message.content == "Got on dim "


def test_a_response_with_parallel_calls_goes_round(toy, tmp_path):
    items = [{"role": "user", "content": [{"type": "input_text", "text": "on and dim"}]}]
    asked = {"model": "", "input": items, "tools": FLAT, "instructions": "Be brief."}
    asked["extra_body"] = {"options": SCRIPT | {"prompts": str(tmp_path / "prompts")}}
    with toy.responses.stream(**asked) as stream:
        events = list(stream)
        streamed = stream.get_final_response()
    assert [event.sequence_number for event in events] == list(range(len(events)))
    deltas = [event.delta for event in events if event.type.endswith(".delta")]
    assert deltas == ["Hm.", "One ", "moment. ", "{", '"a": 1}', "{", '"a": 1}']
    for response in (streamed, toy.responses.create(**asked)):
        thought, _, *calls = response.output
        assert (thought.content[0].text, response.output_text) == ("Hm.", "One moment. ")
        assert [(c.name, c.arguments) for c in calls] == [("on", '{"a": 1}'), ("dim", '{"a": 1}')]
    items += response.output
    items += [{"type": "function_call_output", "call_id": c.call_id, "output": "1"} for c in calls]
    assert toy.responses.create(**asked).output_text == "Got 1 1 "
    assert json.loads((tmp_path / "prompts").read_text().splitlines()[-1]) == [
        ["system", "Be brief."],
        ["user", "on and dim"],
        ["assistant", "One moment. ", [[c.call_id, c.name, c.arguments] for c in calls]],
        *(["tool", "1", call.call_id] for call in calls),
    ]


def test_a_response_that_is_cut_short_is_incomplete(real):
    *_, last = real.responses.create(
        model="", input="Tell a story.", max_output_tokens=3, top_logprobs=1, stream=True
    )
    assert (last.type, last.response.usage.output_tokens) == ("response.incomplete", 3)
    assert len(last.response.output[0].content[0].logprobs) == 3


@pytest.mark.parametrize(
    "asked",
    [
        {"previous_response_id": "resp_1"},
        {"tools": [{"type": "web_search"}]},
        {"tool_choice": "required"},
        {"input": [{"type": "item_reference", "id": "msg_1"}]},
    ],
)
def test_what_a_response_cannot_honour_is_refused_by_name(toy, asked):
    with pytest.raises(openai.BadRequestError) as caught:
        toy.responses.create(**{"model": "", "input": "Hi."} | asked)
    assert [caught.value.param] == list(asked)


def test_leaving_a_stream_ends_every_choice(toy, toys):
    options = {"reply": "word " * 150, "word_seconds": 0.1}
    with toy.chat.completions.create(
        **ASKED, n=3, stream=True, extra_body={"options": options}
    ) as s:
        next(chunk for chunk in s if chunk.choices[0].index == 2)
    wait_for(lambda: not any(stage.active for stage in toys.client.status()), seconds=10)


def test_the_python_clients_and_the_command_give_calls(toys):
    thoughts = []
    asked = {
        "tools": FLAT,
        "tool_choice": "dim",
        "options": SCRIPT,
        "on_reasoning": thoughts.append,
    }

    async def chat():
        async with AsyncClient(toys.address) as client:
            return [piece async for piece in client.chat("Hi.", **asked)]

    for pieces in (list(toys.client.chat("Hi.", **asked)), asyncio.run(chat())):
        assert [p.arguments for p in pieces if isinstance(p, ToolCall)] == ["{", '"a": 1}']
        assert [call.name for call in whole_calls(pieces)] == ["dim"]
    assert [thought.text for thought in thoughts] == ["Hm."] * 2
    tools = f"tools={json.dumps(FLAT)}"
    printed = corestage("run", "chat", "dim", "--server", toys.address, "--option", tools).stdout
    assert json.loads(printed)["name"] == "dim"
