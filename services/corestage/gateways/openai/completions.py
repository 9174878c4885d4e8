"""`/v1/completions`: the model continues a text, with no chat template."""

import time
from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import dataclass
from itertools import accumulate

from pydantic import Field
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from corestage.gateways.http.errors import BadParameter
from corestage.gateways.http.replies import Events, event_stream
from corestage.gateways.openai.generation import (
    MOST_CHOICES,
    Choices,
    Json,
    Sampling,
    as_option,
    usage_json,
)
from corestage.orchestrator.catalogue import Catalogue
from corestage_stages import Finish, Item, Logprob, Text


class _Completion(Sampling):
    neutral = {"best_of": (1,), "suffix": ("",)}  # noqa: RUF012

    prompt: list[str] | str
    n: int = Field(default=1, ge=1, le=MOST_CHOICES)
    max_tokens: int = 16
    logprobs: int | None = Field(default=None, ge=0, le=20)
    echo: bool = False
    response_format: Json = {}  # noqa: RUF012


@dataclass
class _Choice:
    index: int
    unsent: str
    """Its prompt, if that is to be echoed."""
    offset: int
    """Of its next token, in the prompt and the completion together."""

    def json(self, items: Sequence[Item], finish: Finish | None) -> Json:
        """For its next items."""
        text = self.unsent + "".join(item.text for item in items if isinstance(item, Text))
        self.unsent = ""
        return {
            "index": self.index,
            "text": text,
            "logprobs": self._logprobs([item for item in items if isinstance(item, Logprob)]),
            "finish_reason": finish and finish.reason,
        }

    def _logprobs(self, logprobs: Sequence[Logprob]) -> Json | None:
        tokens = list(map(_token, logprobs))
        *offsets, self.offset = accumulate(map(len, tokens), initial=self.offset)
        columns = {
            "tokens": tokens,
            "token_logprobs": [logprob.logprob for logprob in logprobs],
            "top_logprobs": [{_token(t): t.logprob for t in (*p.top, p)} for p in logprobs],
            "text_offset": offsets,
        }
        return columns if tokens else None


def _token(logprob: Logprob) -> str:
    return logprob.token.decode(errors="replace")


async def complete(catalogue: Catalogue, http: Request) -> Response:
    asked = await _Completion.of(http)
    prompts = [asked.prompt] if isinstance(asked.prompt, str) else asked.prompt
    if not 1 <= len(prompts) * asked.n <= MOST_CHOICES:
        raise BadParameter("prompt", f"the prompts times n must be from 1 to {MOST_CHOICES}")
    if asked.echo and asked.logprobs is not None:
        raise BadParameter("echo", "this server gives no logprobs of a prompt")
    model = asked.find(catalogue, "chat")
    options = asked.sampling() | asked.model_dump(include={"max_tokens", "logprobs"})
    options |= {"raw": "true", "response_format": as_option(asked.response_format)}
    choices = Choices.of(catalogue, model, asked, options, [[Text(p)] for p in prompts], asked.n)
    each = enumerate(prompt for prompt in prompts for _ in range(asked.n))
    states = [_Choice(index, prompt * asked.echo, len(prompt)) for index, prompt in each]
    head = {
        "id": f"cmpl-{choices.id}",
        "object": "text_completion",
        "created": int(time.time()),
        "model": model.id,
    }
    if asked.stream:
        return event_stream(_chunks(choices, states, head, asked), ending=True)
    whole = await choices.whole()
    listed = [state.json(*choice) for state, choice in zip(states, whole, strict=True)]
    usage = usage_json([finish for _, finish in whole], asked.n)
    return JSONResponse(head | {"choices": listed, "usage": usage})


async def _chunks(
    choices: Choices, states: Sequence[_Choice], head: Json, asked: _Completion
) -> Events:
    finishes = []
    async with aclosing(choices.items()) as items:
        async for index, item in items:
            if finish := item if isinstance(item, Finish) else None:
                finishes.append(finish)
            yield head | {"choices": [states[index].json([item], finish)]}
    if asked.stream_options.include_usage:
        yield head | {"choices": [], "usage": usage_json(finishes, asked.n)}
