"""A chat request in OpenAI's terms. Servers refuse what they do not know, so nothing is added."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from corestage_shared.chat.messages import parse_stops
from corestage_shared.chat.options import ToolUse, json_option, reply_schema
from corestage_shared.engines.client import signed
from corestage_stages import InvalidRequest, Message, Request

Json: TypeAlias = dict[str, Any]

_NUMBERS = {
    "temperature": (0, 2),
    "top_p": (0, 1),
    "min_p": (0, 1),
    "repetition_penalty": (0.01, 10),
    "frequency_penalty": (-2, 2),
    "presence_penalty": (-2, 2),
}
_INTEGERS = {"top_k": (0, 10**6), "max_tokens": (1, 10**6), "logprobs": (0, 20)}


def chat_request(model: str, request: Request, messages: Sequence[Message]) -> tuple[str, Json]:
    """The route under `/v1`, and the body. The reply is streamed."""
    body = {"model": model, "stream": True, "stream_options": {"include_usage": True}}
    body |= _sampling(request) | _format(request)
    tools = _tools(request)
    if request.flag("raw", default=False):
        if tools:
            raise InvalidRequest("tools need the chat template, which raw leaves out")
        return "/completions", body | {"prompt": "".join(m.content for m in messages)}
    if "logprobs" in body:
        body |= {"logprobs": True, "top_logprobs": body["logprobs"]}
    body["messages"] = list(map(_message, messages))
    return "/chat/completions", body | tools | _thinking(request)


def _sampling(request: Request) -> Json:
    given = request.options
    chosen: Json = {k: request.number(k, 0, *_NUMBERS[k]) for k in _NUMBERS if k in given}
    chosen |= {k: request.integer(k, 0, *_INTEGERS[k]) for k in _INTEGERS if k in given}
    chosen["seed"] = signed(request.seed)
    chosen["stop"] = parse_stops(given.get("stop", "")) or None
    chosen["logit_bias"] = json_option(request, "logit_bias", dict) or None
    return {key: value for key, value in chosen.items() if value is not None}


def _format(request: Request) -> Json:
    if reply_schema(request) is None:
        return {}
    return {"response_format": json_option(request, "response_format", dict)}


def _tools(request: Request) -> Json:
    if not (use := ToolUse.of(request)).offered:
        return {}
    # As they were given, since `strict` matters there.
    functions = [tool.get("function", tool) for tool in json_option(request, "tools", list)]
    fields: Json = {"tools": [_function(function) for function in functions]}
    if use.required:
        choice = request.options["tool_choice"]
        fields["tool_choice"] = choice if choice == "required" else _function({"name": choice})
    if not request.flag("parallel_tool_calls", default=True):
        fields["parallel_tool_calls"] = False
    return fields


def _thinking(request: Request) -> Json:
    variables = json_option(request, "chat_template_kwargs", dict)
    if "thinking" in request.options:
        variables.setdefault("enable_thinking", request.flag("thinking", default=False))
    effort = request.options.get("reasoning_effort")
    fields = {"chat_template_kwargs": variables, "reasoning_effort": effort}
    return {key: value for key, value in fields.items() if value}


def _message(message: Message) -> Json:
    fields: Json = {"role": message.role, "content": message.content}
    if message.tool_calls:
        fields["content"] = message.content or None
        fields["tool_calls"] = [
            {"id": call.id} | _function({"name": call.name, "arguments": call.arguments})
            for call in message.tool_calls
        ]
    if message.tool_call_id:
        fields["tool_call_id"] = message.tool_call_id
    return fields


def _function(fields: Json) -> Json:
    own = {key: value for key, value in fields.items() if key != "type" and value is not None}
    return {"type": "function", "function": own}
