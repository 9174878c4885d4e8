"""What the routes that generate text share: their parameters, and running `n` choices."""

import asyncio
import json
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

from pydantic import BaseModel, Field
from starlette.requests import Request as HttpRequest

from corestage.gateways.http.errors import BadParameter
from corestage.gateways.http.ignored import ignore
from corestage.gateways.openai.parameters import Parameters
from corestage.orchestrator.catalogue import Catalogue, Model
from corestage.orchestrator.chain import Chain
from corestage.wire.tasks import in_background
from corestage_stages import Finish, Item, Logprob, Message, Text

Json: TypeAlias = dict[str, Any]
Numbered: TypeAlias = AsyncGenerator[tuple[int, Item], None]
"""Items, each with the index of its choice. Every choice ends with a `Finish`."""
Effort: TypeAlias = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]

MOST_CHOICES = 32
_NUMBERS = {"temperature", "top_p", "min_p"} | {
    f"{kind}_penalty" for kind in ("repetition", "frequency", "presence")
}


class StreamOptions(BaseModel):
    include_usage: bool = False


class Sampling(Parameters):
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    min_p: float = 0
    repetition_penalty: float | None = None
    frequency_penalty: float = 0
    presence_penalty: float = 0
    logit_bias: dict[str, float] = {}  # noqa: RUF012
    stop: str | list[str] = ""
    stream: bool = False
    stream_options: StreamOptions = StreamOptions()

    def sampling(self) -> Json:
        """As options. Those that change nothing are left out, so any stage takes the rest."""
        stops = [self.stop] if isinstance(self.stop, str) else self.stop
        return self.model_dump(include=_NUMBERS, exclude_defaults=True) | {
            "top_k": 0 if self.top_k == -1 else self.top_k,
            "logit_bias": as_option(self.logit_bias),
            "stop": json.dumps(stops) if any(stops) else None,
        }


class Chatting(Sampling):
    tools: list[Json] = []  # noqa: RUF012
    tool_choice: Literal["auto", "none", "required"] | Json = "auto"
    parallel_tool_calls: bool = True
    top_logprobs: int = Field(default=0, ge=0, le=20)
    chat_template_kwargs: Json = {}  # noqa: RUF012

    def chatting(self) -> Json:
        options = self.sampling() | {"chat_template_kwargs": as_option(self.chat_template_kwargs)}
        if any(tool.get("type") != "function" for tool in self.tools):
            raise BadParameter("tools", 'this server takes only tools of the type "function"')
        tools, choice = self._chosen()
        if not tools and choice not in ("auto", "none"):
            raise BadParameter("tool_choice", "there are no tools to choose from")
        if tools:
            options["tools"] = as_option(tools)
            options["tool_choice"] = None if choice == "auto" else choice
            options["parallel_tool_calls"] = None if self.parallel_tool_calls else "false"
        return options

    def _chosen(self) -> tuple[list[Json], str]:
        """The tools on offer, and the option `tool_choice`."""
        match self.tool_choice:
            case str(choice):
                return self.tools, choice
            case {"type": "function"} as named if _name(named) in map(_name, self.tools):
                return self.tools, _name(named)
            case {"type": "allowed_tools"} as nested:
                match nested.get("allowed_tools", nested):
                    case {"mode": "auto" | "required" as mode, "tools": list(allowed)}:
                        names = set(map(_name, allowed))
                        return [tool for tool in self.tools if _name(tool) in names], mode
        raise BadParameter("tool_choice", "it must be auto, none or required, or name one of tools")


def _name(function: object) -> str:
    match function:
        case {"function": {"name": str(name)}} | {"name": str(name)}:
            return name
    return ""


def as_option(value: object) -> str | None:
    return json.dumps(value, ensure_ascii=False) if value else None


def thinking(effort: Effort | None, model: Model, http: HttpRequest, parameter: str) -> Json:
    """Our own models think or do not, so for them an effort is only a switch."""
    if effort and model.reads("reasoning_effort"):
        return {"reasoning_effort": effort}
    if effort and model.reads("thinking"):
        return {"thinking": effort not in ("none", "minimal")}
    if effort not in (None, "none"):
        ignore(http, parameter)
    return {}


def logprob_json(logprob: Logprob) -> Json:
    def one(part: Logprob) -> Json:
        text = part.token.decode(errors="replace")
        return {"token": text, "logprob": part.logprob, "bytes": list(part.token)}

    return one(logprob) | {"top_logprobs": list(map(one, logprob.top))}


def usage_json(finishes: Sequence[Finish], n: int) -> Json:
    """Each prompt counts once, though it had `n` choices."""
    read = sum(finish.input_tokens for finish in finishes) // n
    made = sum(finish.output_tokens for finish in finishes)
    return {"prompt_tokens": read, "completion_tokens": made, "total_tokens": read + made}


@dataclass(frozen=True)
class Choices:
    """A chain for each choice of each prompt."""

    runs: Sequence[tuple[Chain, Sequence[Message | Text]]]

    @classmethod
    def of(
        cls,
        catalogue: Catalogue,
        model: Model,
        asked: Parameters,
        options: Mapping[str, object],
        prompts: Sequence[Sequence[Message | Text]],
        n: int = 1,
    ) -> "Choices":
        request = asked.request(**options)
        seeds = [None if request.seed is None else (request.seed + i) % 2**64 for i in range(n)]
        requests = [replace(request, seed=seed) for seed in seeds]
        return cls([(catalogue.chain(model, r), prompt) for prompt in prompts for r in requests])

    @property
    def id(self) -> str:
        return self.runs[0][0].request_id

    async def whole(self) -> list[tuple[list[Item], Finish]]:
        """Each choice's items, and its end."""
        items: list[list[Any]] = [[] for _ in self.runs]
        async with aclosing(self.items()) as numbered:
            async for index, item in numbered:
                items[index].append(item)
        return [(choice[:-1], choice[-1]) for choice in items]

    async def items(self) -> Numbered:
        """Closing this cancels every chain."""
        queue: asyncio.Queue[tuple[int, Item] | Exception] = asyncio.Queue(1)
        begun = asyncio.Event()

        async def run(index: int, chain: Chain, prompt: Sequence[Item]) -> None:
            finish = Finish("stop")

            async def emit(item: Item, _: str) -> None:
                nonlocal finish
                begun.set()
                if isinstance(item, Finish):
                    finish = item
                else:
                    await queue.put((index, item))

            if index:
                await begun.wait()  # so that it finds the prompt read, and in the stage's cache
            try:
                await chain.run(prompt, emit)
            except Exception as error:
                await queue.put(error)
            else:
                begun.set()
                await queue.put((index, finish))

        async with in_background(*(run(i, *pair) for i, pair in enumerate(self.runs))):
            running = len(self.runs)
            while running:
                if isinstance(numbered := await queue.get(), Exception):
                    raise numbered
                running -= isinstance(numbered[1], Finish)
                yield numbered
