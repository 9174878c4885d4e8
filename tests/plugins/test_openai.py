"""The chat stage that calls another server, against scripted replies."""

import json
from contextlib import closing
from itertools import groupby

import pytest

from corestage_openai.stage import OpenAIStage
from corestage_stages import (
    CorestageError,
    Finish,
    InvalidRequest,
    Logprob,
    Message,
    Overloaded,
    Reasoning,
    Request,
    StageSpec,
    Text,
    ToolCall,
    Unavailable,
    run_stage,
    whole_calls,
)
from tests.support.chat_server import call, chat_server, chunk

KEY = "sk-sesame-0123456789"
LIGHT = {"name": "light", "parameters": {"type": "object"}, "strict": True}
STREAMED = {"model": "big", "stream": True, "stream_options": {"include_usage": True}}


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with chat_server() as server:
        yield server


def load(server, step_timeout=60, **settings):
    settings = {"base_url": server.url} | settings
    return OpenAIStage(StageSpec(model="big", settings=settings, step_timeout=step_timeout))


def ask(stage, *inputs, seed=None, **options):
    options = {k: v if isinstance(v, str) else json.dumps(v) for k, v in options.items()}
    return list(run_stage(stage, inputs or [Text("Hi.")], Request(seed=seed, options=options)))


def reply(server, *events):
    server.events = events
    return ask(load(server))


def test_a_plain_request_has_nothing_added_and_no_key_unasked(server):
    usage = {"choices": [], "usage": {"prompt_tokens": 9, "completion_tokens": 2}}
    words = chunk(role="assistant", content="Hel"), chunk("eos", content="lo\u2028\x85.")
    items = reply(server, ": waiting\n\n", *words, usage, "data:[DONE]\n\n")
    assert items == [Text("Hel"), Text("lo\u2028\x85."), Finish("stop", 9, 2)]
    assert (server.path, server.key) == ("/api/v2/chat/completions", None)
    assert server.body == STREAMED | {"messages": [{"role": "user", "content": "Hi."}]}


def test_tools_schemas_and_sampling_are_passed_on(server):
    same = {
        "response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": {}}},
        "parallel_tool_calls": False,
        "reasoning_effort": "low",
        "logit_bias": {"5": -100},
        "temperature": 0,
        "min_p": 0.1,
        "presence_penalty": -1,
        "stop": ["."],
    }
    turns = [
        Message("assistant", "", (ToolCall("c1", "light", "{}"),)),
        Message("tool", "on", tool_call_id="c1"),
    ]
    stage = load(server, max_tokens_field="max_completion_tokens")
    ours = {"tools": [{"type": "function"} | LIGHT], "tool_choice": "light", "logprobs": 2}
    ask(
        stage,
        *turns,
        seed=2**64 - 1,
        system="Be brief.",
        thinking=True,
        max_tokens=5,
        **ours,
        **same,
    )
    made = {"id": "c1", "type": "function", "function": {"name": "light", "arguments": "{}"}}
    assert server.body == STREAMED | same | {
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "assistant", "content": None, "tool_calls": [made]},
            {"role": "tool", "content": "on", "tool_call_id": "c1"},
        ],
        "tools": [{"type": "function", "function": LIGHT}],
        "tool_choice": {"type": "function", "function": {"name": "light"}},
        "chat_template_kwargs": {"enable_thinking": True},
        "logprobs": True,
        "top_logprobs": 2,
        "max_completion_tokens": 5,
        "seed": -1,
    }


@pytest.mark.parametrize(
    "deltas",
    [
        [
            call(0, "a", "x", ""),
            call(0, arguments='{"n":'),
            call(0, arguments="1}"),
            call(1, "b", "y"),
        ],
        [
            call(0, "a", "x", '{"n"'),
            call(1, "b", "y", "{"),
            call(0, arguments=":1}"),
            call(1, arguments="}"),
        ],
        [call(None, "a", "x", '{"n":1}'), call(None, "b", "y", "{}")],
        [call(0, "a", "x", '{"n":'), call(0, "a", "x", "1}"), call(0, "b", "y", "{}")],
    ],
    ids=["in turn", "interleaved", "no index", "one index"],
)
def test_calls_come_one_after_another_however_the_server_sends_them(server, deltas):
    *pieces, finish = reply(server, *deltas, chunk("stop"))
    assert whole_calls(pieces) == (ToolCall("a", "x", '{"n":1}'), ToolCall("b", "y", "{}"))
    assert [id for id, _ in groupby(piece.id for piece in pieces)] == ["a", "b"]
    assert finish.reason == "tool_calls"


def test_arguments_stream_and_a_call_that_is_cut_short_stays_open(server):
    *pieces, finish = reply(
        server, call(0, None, "x", "{"), call(0, arguments='"n'), chunk("length")
    )
    assert [piece.arguments for piece in pieces if piece.arguments] == ["{", '"n']
    assert all(piece.more and piece.id == pieces[0].id != "" for piece in pieces)
    assert finish.reason == "length"


@pytest.mark.parametrize("field", ["reasoning_content", "reasoning"])
def test_reasoning_is_kept_apart(server, field):
    items = reply(server, chunk(**{field: "Hm."}), chunk("stop", content="Yes."))
    assert items[:2] == [Reasoning("Hm."), Text("Yes.")]


@pytest.mark.parametrize("size", [1, 3, 100])
@pytest.mark.parametrize(
    ("sent", "thought", "text"),
    [
        ("\n<think>1 < 2</think>Yes.", "1 < 2", "Yes."),
        ("<think>Cut </thi", "Cut </thi", ""),
        ("<th> and <think> are tags.", "", "<th> and <think> are tags."),
        (" <", "", " <"),
    ],
)
def test_so_is_thinking_that_the_server_left_in_the_text(server, size, sent, thought, text):
    chunks = [chunk(content=sent[at : at + size]) for at in range(0, len(sent), size)]
    items = reply(server, *chunks, chunk("stop"))
    joined = ["".join(i.text for i in items if type(i) is kind) for kind in (Reasoning, Text)]
    assert joined == [thought, text]


def test_logprobs_come_in_the_forms_of_both_routes(server):
    expected = [Logprob(b"a", -1, (Logprob(b"b", -0.5), Logprob(b"a", -1))), Text("a")]
    a, b = {"token": "a", "logprob": -1}, {"token": "?", "bytes": [98], "logprob": -0.5}
    event = chunk("stop", content="a")
    event["choices"][0]["logprobs"] = {"content": [a | {"top_logprobs": [b, a]}]}
    assert reply(server, event)[:2] == expected

    old = {"tokens": ["a"], "token_logprobs": [-1], "top_logprobs": [{"a": -1, "b": -0.5}]}
    server.events = [{"choices": [{"text": "a", "logprobs": old, "finish_reason": "stop"}]}]
    assert ask(load(server), raw=True, logprobs=2)[:2] == expected
    assert server.path == "/api/v2/completions"
    assert server.body == STREAMED | {"prompt": "Hi.", "logprobs": 2}


@pytest.mark.parametrize(
    ("status", "events", "kind", "message"),
    [
        (401, [f'{{"error": "wrong: {KEY[:9]}***"}}'], CorestageError, "stage's API key"),
        (400, [f'{{"error": {{"message": "too long for {KEY}"}}}}'], InvalidRequest, "too long"),
        (404, ["no such model"], CorestageError, "no such model"),
        (429, ["slow down"], Overloaded, "slow down"),
        (502, [f"<html>{'x' * 970}{KEY * 9000}"], Unavailable, "<html>"),
        (200, [chunk(content="a"), {"error": {"message": KEY}}], CorestageError, "key"),
        (200, [chunk(content="a")], Unavailable, "broke off"),
        (200, [chunk("content_filter")], Unavailable, "content_filter"),
        (200, [f"data: {KEY}\n\n"], Unavailable, "malformed"),
        (200, [{"choices": [{"delta": {"content": 5}}]}], Unavailable, "malformed"),
    ],
    ids=range(10),
)
def test_a_failure_names_its_cause_and_no_part_of_the_key(server, status, events, kind, message):
    server.status, server.events = status, events
    with pytest.raises(CorestageError, match=message) as caught:
        ask(load(server, api_key_variable="OPENAI_API_KEY"))
    assert (type(caught.value), server.key) == (kind, f"Bearer {KEY}")
    assert KEY[:6] not in str(caught.value)
    assert len(str(caught.value)) < 1100
    assert getattr(caught.value, "retry_after", 7) == 7


def test_a_server_that_falls_silent_fails_the_request(server):
    server.events = [chunk(content="a"), ...]
    with pytest.raises(Unavailable, match=r"no answer from the chat server at 127.*Timeout"):
        ask(load(server, step_timeout=0.2))


def test_leaving_closes_the_connection(server):
    server.events = [chunk(content="a"), ...]
    with closing(run_stage(load(server), [Text("Hi.")])) as items:
        assert next(items) == Text("a")
        assert not server.left.is_set()
    assert server.left.wait(30)


def test_a_key_file_may_be_saved_on_windows(server, tmp_path):
    (file := tmp_path / "key").write_bytes(f"\ufeff{KEY} \r\n\r\n".encode())
    ask(load(server, api_key_file=str(file)))
    assert server.key == f"Bearer {KEY}"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"base_url": ""}, "base_url must be like"),
        ({"base_url": f"http://me:{KEY}@127.0.0.1/v1"}, "no password"),
        ({"base_url": f"http://127.0.0.1/v1?key={KEY}"}, "or query"),
        ({"api_key_variable": KEY}, "api_key_variable leads to no key"),
        ({"api_key_variable": "TWO_LINES"}, "printable ASCII"),
        ({"api_key_file": KEY}, "cannot read api_key_file: No such file"),
        ({"max_tokens_field": "max_token"}, "did you mean 'max_tokens'"),
    ],
)
def test_a_mistaken_setting_is_named_without_the_key(server, monkeypatch, settings, message):
    monkeypatch.setenv("TWO_LINES", f"{KEY}\n{KEY}")
    with pytest.raises(InvalidRequest, match=message) as caught:
        load(server, **settings)
    assert KEY not in str(caught.value)
