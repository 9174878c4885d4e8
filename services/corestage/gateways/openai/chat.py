"""`/v1/chat/completions`."""

import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Literal

from pydantic import BaseModel, Field
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from corestage.gateways.http.errors import BadParameter
from corestage.gateways.http.replies import Events, event_stream
from corestage.gateways.openai.generation import (
    MOST_CHOICES,
    Chatting,
    Choices,
    Effort,
    Json,
    as_option,
    logprob_json,
    thinking,
    usage_json,
)
from corestage.orchestrator.catalogue import Catalogue
from corestage_stages import Finish, Item, Logprob, Message, Reasoning, Text, ToolCall, whole_calls


class _Part(BaseModel):
    type: Literal["text"]
    text: str


class _Function(BaseModel):
    name: str
    arguments: str = ""


class _Call(BaseModel):
    id: str
    function: _Function


class _Message(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[_Part] | None = None
    tool_calls: list[_Call] | None = None
    tool_call_id: str | None = None

    def item(self) -> Message:
        given = self.content or ""
        return Message(
            "system" if self.role == "developer" else self.role,
            given if isinstance(given, str) else "\n".join(part.text for part in given),
            tuple(
                ToolCall(c.id, c.function.name, c.function.arguments) for c in self.tool_calls or ()
            ),
            self.tool_call_id or "",
        )


class _Chat(Chatting):
    neutral = {"modalities": (["text"],), "verbosity": ("medium",)}  # noqa: RUF012
    hints = ("verbosity", "prediction")

    messages: list[_Message]
    n: int = Field(default=1, ge=1, le=MOST_CHOICES)
    max_tokens: int | None = None
    max_completion_tokens: int | None = None
    logprobs: bool = False
    response_format: Json = {"type": "text"}  # noqa: RUF012
    reasoning_effort: Effort | None = None

    def stage_options(self) -> Json:
        if self.top_logprobs and not self.logprobs:
            raise BadParameter("top_logprobs", "it needs logprobs to be true")
        limits = [n for n in (self.max_completion_tokens, self.max_tokens) if n is not None]
        shaped = self.response_format.get("type") != "text"
        return self.chatting() | {
            "max_tokens": min(limits, default=None),
            "logprobs": self.top_logprobs if self.logprobs else None,
            "response_format": as_option(self.response_format) if shaped else None,
        }


async def complete(catalogue: Catalogue, http: Request) -> Response:
    asked = await _Chat.of(http)
    model = asked.find(catalogue, "chat")
    options = asked.stage_options()
    options |= thinking(asked.reasoning_effort, model, http, "reasoning_effort")
    messages = [message.item() for message in asked.messages]
    choices = Choices.of(catalogue, model, asked, options, [messages], asked.n)
    head = {"id": f"chatcmpl-{choices.id}", "created": int(time.time()), "model": model.id}
    if asked.stream:
        return event_stream(_chunks(choices, head, asked), ending=True)
    whole = await choices.whole()
    listed = [
        {
            "index": index,
            "message": _message(items),
            "logprobs": _logprobs(items) if asked.logprobs else None,
            "finish_reason": finish.reason,
        }
        for index, (items, finish) in enumerate(whole)
    ]
    usage = usage_json([finish for _, finish in whole], asked.n)
    return JSONResponse(head | {"object": "chat.completion", "choices": listed, "usage": usage})


def _message(items: Sequence[Item]) -> Json:
    text = "".join(item.text for item in items if isinstance(item, Text))
    message: Json = {"role": "assistant", "content": text}
    if thoughts := "".join(item.text for item in items if isinstance(item, Reasoning)):
        message["reasoning_content"] = thoughts
    if calls := whole_calls(items):
        message |= {"content": text or None, "tool_calls": list(map(_call, calls))}
    return message


def _call(call: ToolCall) -> Json:
    function = {"name": call.name, "arguments": call.arguments}
    return {"id": call.id, "type": "function", "function": function}


def _logprobs(items: Sequence[Item]) -> Json:
    return {"content": [logprob_json(item) for item in items if isinstance(item, Logprob)]}


@dataclass
class _Streamed:
    """How far one choice has come."""

    calls: int = 0
    in_call: bool = False
    unsent: list[Item] = field(default_factory=list)

    def choice(self, item: Item) -> Json | None:
        """A logprob waits for what its token says."""
        delta: Json = {}
        match item:
            case Text():
                delta = {"content": item.text}
            case Reasoning():
                delta = {"reasoning_content": item.text}
            case ToolCall():
                call = {"function": {"arguments": item.arguments}} if self.in_call else _call(item)
                delta = {"tool_calls": [{"index": self.calls} | call]}
                self.calls, self.in_call = self.calls + (not item.more), item.more
            case Logprob():
                self.unsent.append(item)
        if not delta and not isinstance(item, Finish):
            return None
        logprobs, self.unsent = _logprobs(self.unsent) if self.unsent else None, []
        reason = item.reason if isinstance(item, Finish) else None
        return {"delta": delta, "logprobs": logprobs, "finish_reason": reason}


async def _chunks(choices: Choices, head: Json, asked: _Chat) -> Events:
    head = head | {"object": "chat.completion.chunk"}
    streams: dict[int, _Streamed] = defaultdict(_Streamed)
    finishes = []
    async with aclosing(choices.items()) as items:
        async for index, item in items:
            if index not in streams:
                opening = {
                    "role": "assistant",
                    "content": None if isinstance(item, ToolCall) else "",
                }
                yield head | {
                    "choices": [{"index": index, "delta": opening, "finish_reason": None}]
                }
            if choice := streams[index].choice(item):
                yield head | {"choices": [{"index": index} | choice]}
            if isinstance(item, Finish):
                finishes.append(item)
    if asked.stream_options.include_usage:
        yield head | {"choices": [], "usage": usage_json(finishes, asked.n)}
