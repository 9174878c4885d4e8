"""`/v1/responses`. Nothing is stored, so each request carries its whole conversation."""

import time
from collections.abc import Sequence
from contextlib import aclosing
from itertools import groupby
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Discriminator, Tag
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from corestage.gateways.http.errors import error_body
from corestage.gateways.http.ignored import ignore
from corestage.gateways.http.replies import Events, event_stream
from corestage.gateways.openai.generation import (
    Chatting,
    Choices,
    Effort,
    Json,
    as_option,
    thinking,
)
from corestage.gateways.openai.response_events import ResponseEvents
from corestage.orchestrator.catalogue import Catalogue
from corestage_stages import Message, ToolCall

_LOGPROBS = "message.output_text.logprobs"


class _Part(BaseModel):
    type: Literal["input_text", "output_text"]
    text: str


class _Message(BaseModel):
    role: Literal["system", "developer", "user", "assistant"]
    content: str | list[_Part]

    def message(self) -> Message:
        return Message("system" if self.role == "developer" else self.role, _joined(self.content))


class _Call(BaseModel):
    call_id: str
    name: str
    arguments: str


class _Result(BaseModel):
    call_id: str
    output: str | list[_Part]

    def message(self) -> Message:
        return Message("tool", _joined(self.output), tool_call_id=self.call_id)


class _Thoughts(BaseModel):
    """Earlier ones, which the model is not shown again."""


def _type_of(item: Any) -> str | None:
    return str(item.get("type", "message")) if isinstance(item, dict) else None


_Input = Annotated[
    Annotated[_Message, Tag("message")]
    | Annotated[_Call, Tag("function_call")]
    | Annotated[_Result, Tag("function_call_output")]
    | Annotated[_Thoughts, Tag("reasoning")],
    Discriminator(_type_of),
]


class _TextOptions(BaseModel):
    format: Json = {"type": "text"}
    verbosity: str | None = None


class _ReasoningOptions(BaseModel):
    effort: Effort | None = None


class _Asked(Chatting):
    neutral = {"background": (False,), "truncation": ("disabled",)}  # noqa: RUF012
    hints = ("max_tool_calls",)  # which counts only calls of OpenAI's own tools

    input: str | list[_Input]
    instructions: str | None = None
    max_output_tokens: int | None = None
    text: _TextOptions = _TextOptions()
    reasoning: _ReasoningOptions = _ReasoningOptions()
    include: list[str] = []  # noqa: RUF012

    def stage_options(self) -> Json:
        shape = self.text.format
        if shape.get("type") == "json_schema":
            described = {key: value for key, value in shape.items() if key != "type"}
            shape = {"type": "json_schema", "json_schema": described}
        with_logprobs = self.top_logprobs or _LOGPROBS in self.include
        return self.chatting() | {
            "max_tokens": self.max_output_tokens,
            "logprobs": self.top_logprobs if with_logprobs else None,
            "response_format": None if shape.get("type") == "text" else as_option(shape),
        }

    def messages(self) -> list[Message]:
        messages = [Message("system", self.instructions)] if self.instructions else []
        if isinstance(self.input, str):
            return [*messages, Message("user", self.input)]
        shown = (item for item in self.input if not isinstance(item, _Thoughts))
        for are_calls, items in groupby(shown, lambda item: isinstance(item, _Call)):
            if not are_calls:
                messages += [item.message() for item in items if not isinstance(item, _Call)]
                continue
            calls = (
                ToolCall(c.call_id, c.name, c.arguments) for c in items if isinstance(c, _Call)
            )
            said = messages.pop().content if messages and messages[-1].role == "assistant" else ""
            messages.append(Message("assistant", said, tuple(calls)))
        return messages

    def echoed(self) -> Json:
        """What a response repeats of its request."""
        fields = {"instructions", "max_output_tokens", "temperature", "top_p", "text", "reasoning"}
        return self.model_dump(include=fields | {"tools", "tool_choice", "parallel_tool_calls"})


def _joined(content: str | Sequence[_Part]) -> str:
    return content if isinstance(content, str) else "\n".join(part.text for part in content)


async def respond(catalogue: Catalogue, http: Request) -> Response:
    asked = await _Asked.of(http)
    model = asked.find(catalogue, "chat")
    if asked.text.verbosity not in (None, "medium"):
        ignore(http, "text.verbosity")
    options = asked.stage_options() | thinking(asked.reasoning.effort, model, http, "reasoning")
    choices = Choices.of(catalogue, model, asked, options, [asked.messages()])
    head = {"id": f"resp_{choices.id}", "created_at": int(time.time()), "model": model.id}
    response = ResponseEvents(head | asked.echoed())
    if asked.stream:
        return event_stream(_events(choices, response))
    ((items, finish),) = await choices.whole()
    for item in (*items, finish):
        response.add(item)
    return JSONResponse(response.snapshot())


async def _events(choices: Choices, response: ResponseEvents) -> Events:
    try:
        async with aclosing(choices.items()) as items:
            async for _, item in items:
                for event in response.add(item):
                    yield event
    except Exception as error:
        if not response.begun:
            raise
        yield response.fail(error_body(error)["error"]["message"])
