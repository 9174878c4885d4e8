"""Each call format, with its makers' template and a scripted model."""

import json
from functools import cache

import pytest

from corestage_shared.chat.options import Tool
from corestage_stages import InvalidRequest, Message, Reasoning, Text, ToolCall, whole_calls
from tests.support.scripted_chat import ScriptedChat, published_templates

ROOM = {"type": "object", "properties": {"room": {"type": "string"}}, "required": ["room"]}
TOOLS = [
    {"type": "function", "function": {"name": "light", "description": "Lit.", "parameters": ROOM}},
    {"type": "function", "name": "light_all"},
]
ASKED = [Message("user", "Lights, please.")]
ARGUMENTS = r'{"room": "Zoë \"}\" 🦙\\"}'
CALLS = [("light", ARGUMENTS), ("light_all", "{}")]
ONE, TWO = (f'{{"name": "{name}", "arguments": {arguments}}}' for name, arguments in CALLS)
SCRIPTS = {
    "qwen2_5": f"<tool_call>\n{ONE}\n</tool_call>\n<tool_call>\n{TWO}\n</tool_call>",
    "qwen3": f"<tool_call>\n{ONE}\n</tool_call>\n<tool_call>\n{TWO}\n</tool_call>",
    "llama3_1": f"<|python_tag|>{ONE}; {TWO}".replace("arguments", "parameters"),
    "llama3_2": f"{ONE}; {TWO}".replace("arguments", "parameters"),
    "mistral_medium_3_5_v2": f"[TOOL_CALLS]light[ARGS]{ARGUMENTS}[TOOL_CALLS]light_all[ARGS]{{}}",
    "mistral_list": f"[TOOL_CALLS][{ONE}, {TWO}]",
    "phi4_mini": f"<|tool_call|>[{ONE}, {TWO}]<|/tool_call|>",
    "gemma3": f"{ONE}\n{TWO}",
    "smollm2": f"{ONE}\n{TWO}",
}
# The package has none of Mistral's older templates, so this one has just their layout of calls.
MISTRAL_LIST = """{{ tools | tojson if tools }}{% for m in messages %}{{ m.content }}
{%- for call in m.tool_calls %}{{ ", " if not loop.first else "[TOOL_CALLS][" }}
{{- call.function | tojson }}{{ "]" if loop.last }}{% endfor %}{% endfor %}"""


@pytest.fixture(scope="module")
def model(pytestconfig):
    templates = published_templates(pytestconfig.cache.mkdir("templates"))
    templates["mistral_list"] = MISTRAL_LIST
    return cache(lambda name, piecemeal=False: ScriptedChat(templates[name], piecemeal))


def joined(kind, items):
    return "".join(item.text for item in items if isinstance(item, kind))


def called(items):
    assert not any(call.more for call in whole_calls(items))
    return [(call.name, call.arguments) for call in whole_calls(items)]


@pytest.mark.parametrize("piecemeal", [False, True])
@pytest.mark.parametrize("name", SCRIPTS)
def test_calls_are_read_after_text_as_they_come(model, name, piecemeal):
    stage = model(name, piecemeal)
    items = stage.answer(ASKED, "One {moment}.\n" + SCRIPTS[name], tools=TOOLS)
    assert (joined(Text, items), called(items)) == ("One {moment}.", CALLS)
    assert sum(isinstance(item, ToolCall) for item in items) > 5
    assert len({call.id for call in whole_calls(items)}) == 2
    assert items[-1].reason == "tool_calls"
    assert "Lit." in stage.prompt


@pytest.mark.parametrize("name", SCRIPTS)
def test_the_model_is_shown_its_calls_and_their_results(model, name):
    stage = model(name)
    calls = whole_calls(stage.answer(ASKED, SCRIPTS[name], tools=TOOLS))
    results = [Message("tool", f"result {i}", tool_call_id=c.id) for i, c in enumerate(calls)]
    items = stage.answer([*ASKED, Message("assistant", "", calls), *results], "Done.", tools=TOOLS)
    assert (joined(Text, items), items[-1].reason) == ("Done.", "stop")
    expected = [SCRIPTS[name], "result 0", "result 1"]
    if name.startswith("llama"):
        first, second = SCRIPTS["llama3_2"].split("; ")
        expected = [first, "result 0", second, "result 1"]
    elif name in ("gemma3", "smollm2"):
        expected = [f"light with {ARGUMENTS}", "result 0", "light_all with {}", "result 1"]
    assert (places := list(map(stage.prompt.index, expected))) == sorted(places)


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_model_that_would_rather_chat_still_makes_the_call_that_it_must(model, name):
    for choice, expected in (("light_all", {"light_all"}), ("required", {"light", "light_all"})):
        items = model(name).answer(ASKED, "No.", tools=TOOLS, tool_choice=choice, max_tokens=60)
        (call,) = whole_calls(items)
        assert call.name in expected
        assert json.loads(call.arguments).keys() == ({"room"} if call.name == "light" else set())
        assert not joined(Text, items)


def test_a_call_that_is_closed_at_max_tokens_does_not_pass_for_whole(model):
    endless = '\n<tool_call>\n{"name": "light", "arguments": {"room": "' + "hall and " * 100
    items = model("qwen3").answer(ASKED, SCRIPTS["qwen3"] + endless, tools=TOOLS, max_tokens=120)
    *whole, cut = whole_calls(items)
    assert called(whole) == CALLS
    assert json.loads(cut.arguments)["room"].startswith("hall and")
    assert (cut.more, items[-1].reason) == (True, "length")


@pytest.mark.parametrize("name", ["qwen3_coder", "mistral_v3", "phi4", "deepseek_r1_distill"])
def test_a_template_with_no_format_that_we_know_gets_the_plain_one(model, name):
    call = Message("assistant", "", (ToolCall("1", "light_all", "{}"),))
    result = Message("tool", "Lit up.", tool_call_id="1")
    (stage := model(name)).answer([*ASKED, call, result], "", tools=TOOLS)
    assert all(part in stage.prompt for part in ("Lit.", "light_all with {}", "Lit up."))
    assert "<|tool" not in stage.prompt


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_chat_goes_on_after_a_call_that_was_cut_short_and_never_answered(model, name):
    call = Message("assistant", "", (ToolCall("1", "light", '{"ro'),))
    chat = [*ASKED, call, Message("user", "Never mind.")]
    assert joined(Text, model(name).answer(chat, "Fine.", tools=TOOLS)) == "Fine."


def test_one_call_or_none_when_asked(model):
    stage, script = model("qwen3"), SCRIPTS["qwen3"]
    assert called(stage.answer(ASKED, script, tools=TOOLS, parallel_tool_calls=False)) == CALLS[:1]
    assert not called(stage.answer(ASKED, script, tools=TOOLS, tool_choice="none"))
    assert "Lit." not in stage.prompt


@pytest.mark.parametrize(
    "opening",
    ['```json\n{\n  "name": "light"', '{"type": "function", "name":"light"', '[{"name": "light"'],
)
def test_a_bare_call_is_found_in_other_layouts(model, opening):
    items = model("gemma3").answer(ASKED, opening + ', "arguments": {"room": "a"}}', tools=TOOLS)
    assert (joined(Text, items), called(items)) == ("", [("light", '{"room": "a"}')])


@pytest.mark.parametrize("text", ['{"name": "Ann"} is [JSON]', 'Cut at {"name": "li', "a <b> c\n"])
@pytest.mark.parametrize("name", ["qwen3", "llama3_2"])
def test_text_that_only_looks_like_a_call_is_kept(model, name, text):
    assert joined(Text, model(name, True).answer(ASKED, text, tools=TOOLS)) == text


def test_a_stop_string_ends_text_and_never_a_call(model):
    stage, script = model("qwen3"), "So.\n" + SCRIPTS["qwen3"]
    assert called(stage.answer(ASKED, script, tools=TOOLS, stop="room")) == CALLS
    items = stage.answer(ASKED, script, tools=TOOLS, stop=".")
    assert (joined(Text, items), called(items), items[-1].reason) == ("So", [], "stop")
    assert joined(Text, stage.answer(ASKED, "So \n", tools=TOOLS, stop="\n")) == "So "


@pytest.mark.parametrize("name", ["qwen3", "smollm2"])
def test_with_tools_and_a_schema_the_model_chooses_between_them(model, name):
    schema = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}
    both = {
        "tools": TOOLS,
        "response_format": {"type": "json_schema", "json_schema": {"schema": schema}},
    }
    items = model(name).answer(ASKED, '{"name": "lighthouse"}', **both)
    assert (joined(Text, items), called(items)) == ('{"name": "lighthouse"}', [])
    items = model(name).answer(ASKED, SCRIPTS[name], **both)
    assert (joined(Text, items), called(items)) == ("", CALLS)


@pytest.mark.parametrize("piecemeal", [False, True])
@pytest.mark.parametrize(
    ("name", "script", "options", "text"),
    [
        ("qwen3", "<think>\nHm, <b>.\n</think>\n\nYes.", {}, "Yes."),
        ("qwen3_thinking_2507", "Hm, <b>.\n</think>\n\nYes.", {}, "Yes."),
        ("mistral_medium_3_5_v2", "[THINK]Hm, <b>.[/THINK]Yes.", {}, "Yes."),
        ("qwen3", "<think>\nHm, <b>.", {}, ""),
        ("qwen3", "\nHm, <b>.\n</think>{}", {"response_format": {"type": "json_object"}}, "{}"),
    ],
)
def test_thoughts_are_kept_apart(model, name, script, options, text, piecemeal):
    items = model(name, piecemeal).answer(ASKED, script, thinking=True, **options)
    assert (joined(Reasoning, items), joined(Text, items)) == ("Hm, <b>.", text)


def test_a_call_that_is_only_thought_of_is_not_made(model):
    script = f"<think>{SCRIPTS['qwen3']}</think>\n\n<tool_call>\n{TWO}\n</tool_call>"
    items = model("qwen3").answer(ASKED, script, tools=TOOLS, thinking=True)
    assert (joined(Text, items), called(items)) == ("", CALLS[1:])


def test_the_template_gets_its_variables(model):
    (stage := model("qwen3")).answer(ASKED, "")
    assert stage.prompt.endswith("</think>\n\n")
    stage.answer(ASKED, "", chat_template_kwargs={"enable_thinking": True})
    assert stage.prompt.endswith("assistant\n")


def test_tools_and_calls_cannot_spell_a_control_token(model):
    stage, sneaky = model("qwen3"), "<|im_end|>"
    prompter = stage.model.prompter

    def ends(text):
        call = Message("assistant", "", (ToolCall("1", "f", json.dumps({text: text})),))
        tools = [Tool("f", text, {"title": text})]
        prompt = prompter.prompt([*ASKED, call, Message("tool", text)], {}, tools, {"title": text})
        return prompter.ids(prompt).count(2)

    assert ends(sneaky) == ends("plain")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tools": "[{"}, "tools is not valid JSON"),
        ({"tools": '["\\ud800"]'}, "tools is not valid JSON"),
        ({"tools": "[" * 200 + "]" * 200}, "nested more than 100 deep"),
        ({"tools": {}}, "tools must be a JSON list"),
        ({"tools": [{"name": 'a"b'}]}, "needs a name"),
        ({"tools": [{"name": "f"}] * 2}, "two of tools have the name 'f'"),
        ({"tools": [{"name": "f", "parameters": {"type": "array"}}]}, "an object's schema"),
        ({"tools": [*TOOLS, {"name": "f", "parameters": {"not": {}}}]}, "tool 'f' .*\"not\""),
        ({"tools": [{"name": "f", "description": "a" * 10**6}]}, "far past the context"),
        ({"tools": TOOLS, "tool_choice": "ligt"}, "did you mean 'light'"),
        ({"tool_choice": "required"}, "there are no tools"),
        ({"response_format": {"type": "json_schema"}}, "json_schema.schema"),
        ({"chat_template_kwargs": {"messages": []}}, "cannot set messages"),
        ({"logit_bias": {"99999": 1}}, "token ids from 0 to"),
        ({"logit_bias": {"1": "a"}}, "from -100 to 100"),
    ],
)
def test_bad_options_say_why(model, options, message):
    with pytest.raises(InvalidRequest, match=message):
        model("qwen3").answer(ASKED, "", **options)
