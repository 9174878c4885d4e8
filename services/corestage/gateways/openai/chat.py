"""`/v1/chat/completions`."""

import json
import time
from contextlib import aclosing
from functools import partial
from typing import Any, Literal

from pydantic import BaseModel
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from corestage.gateways.http.replies import Events, event_stream
from corestage.gateways.openai.parameters import Parameters
from corestage.orchestrator.catalogue import Catalogue
from corestage.orchestrator.chain import Items
from corestage_stages import Finish, Message, Text


class _Part(BaseModel):
    type: Literal["text"]
    text: str


class _Message(BaseModel):
    role: Literal["system", "developer", "user", "assistant"]
    content: str | list[_Part]

    def item(self) -> Message:
        parts = [self.content] if isinstance(self.content, str) else [p.text for p in self.content]
        return Message("system" if self.role == "developer" else self.role, "\n".join(parts))


class _StreamOptions(BaseModel):
    include_usage: bool = False


class _Chat(Parameters):
    neutral = {  # noqa: RUF012
        "n": (1,),
        "frequency_penalty": (0, 0.0),
        "presence_penalty": (0, 0.0),
        "logit_bias": ({},),
        "logprobs": (False,),
        "modalities": (["text"],),
        "response_format": ({"type": "text"},),
        "tools": ([],),
        "tool_choice": ("none", "auto"),
        "parallel_tool_calls": (True, False),
        "reasoning_effort": ("none",),
        "verbosity": ("medium",),
    }

    messages: list[_Message]
    max_tokens: int | None = None
    max_completion_tokens: int | None = None
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    repetition_penalty: float | None = None
    stop: str | list[str] = ""
    stream: bool = False
    stream_options: _StreamOptions = _StreamOptions()


def routes(catalogue: Catalogue) -> list[Route]:
    return [Route("/v1/chat/completions", partial(complete, catalogue), methods=["POST"])]


async def complete(catalogue: Catalogue, http: Request) -> Response:
    asked = await _Chat.of(http)
    model = asked.find(catalogue, "chat")
    stops = [asked.stop] if isinstance(asked.stop, str) else asked.stop
    longest = asked.model_dump(include={"max_completion_tokens", "max_tokens"}, exclude_none=True)
    request = asked.request(
        **asked.model_dump(include={"temperature", "top_p", "top_k", "repetition_penalty"}),
        max_tokens=min(longest.values(), default=None),
        stop=json.dumps(stops) if any(stops) else None,
    )
    chain = catalogue.chain(model, request)
    head = {"id": f"chatcmpl-{chain.request_id}", "created": int(time.time()), "model": model.id}
    items = chain.outputs([message.item() for message in asked.messages])
    if asked.stream:
        return event_stream(_chunks(items, head, asked.stream_options.include_usage), ending=True)
    outputs = [item async for item in items]
    finish = next((item for item in outputs if isinstance(item, Finish)), Finish("stop"))
    text = "".join(item.text for item in outputs if isinstance(item, Text))
    message = {"role": "assistant", "content": text}
    choice = {"index": 0, "message": message, "finish_reason": finish.reason}
    return JSONResponse(head | {"object": "chat.completion", "choices": [choice]} | _usage(finish))


async def _chunks(items: Items, head: dict[str, Any], with_usage: bool) -> Events:
    head = head | {"object": "chat.completion.chunk"}
    role, finish = {"role": "assistant"}, Finish("stop")

    def chunk(delta: dict[str, str], reason: str | None = None) -> dict[str, Any]:
        return head | {"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}

    async with aclosing(items):
        async for item in items:
            if isinstance(item, Finish):
                finish = item
            elif isinstance(item, Text):
                yield chunk(role | {"content": item.text})
                role = {}
    yield chunk(role, finish.reason)
    if with_usage:
        yield head | {"choices": []} | _usage(finish)


def _usage(finish: Finish) -> dict[str, Any]:
    read, made = finish.input_tokens, finish.output_tokens
    return {
        "usage": {"prompt_tokens": read, "completion_tokens": made, "total_tokens": read + made}
    }
