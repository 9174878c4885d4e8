"""The items of a reply that a server streams in OpenAI's terms."""

import json
import math
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field

from corestage_runtime import Script
from corestage_shared.engines.chat_request import Json
from corestage_shared.engines.client import EngineClient
from corestage_shared.engines.tool_deltas import ToolDeltas
from corestage_stages import Finish, Item, Logprob, Reasoning, State, Text, Unavailable

_BROKEN_OFF = ("abort", "content_filter", "error")
_THINK, _THOUGHT = "<think>", "</think>"


def chat_reply(
    client: EngineClient, path: str, body: Json, most_tokens: float = math.inf
) -> Script[None]:
    """Closing it closes the connection, which is how a server is told to stop."""
    reply = _Reply(_Thoughts(possible="messages" in body))
    with closing(client.events(path, json=body)) as events:
        for data in events:
            if data is None:
                yield State.RUNNING
            elif data not in ("", "[DONE]"):
                try:
                    if error := (event := json.loads(data)).get("error"):
                        raise client.error(_code(error), error)
                    yield from reply.take(event)
                except (ValueError, LookupError, TypeError, AttributeError):
                    raise Unavailable(f"{client.name} sent a malformed event") from None
                if reply.output_tokens >= most_tokens:
                    reply.reason = reply.reason or "length"
                    break
    if not reply.reason or reply.reason in _BROKEN_OFF:
        raise Unavailable(f"{client.name} broke off its reply ({reply.reason or 'no reason'})")
    yield from reply.end()


def _code(error: object) -> int:
    return code if isinstance(error, dict) and isinstance(code := error.get("code"), int) else 500


@dataclass
class _Thoughts:
    """A server that does not know its model's tags leaves the thinking at the start of the text."""

    possible: bool
    inside: bool = False
    held: str = ""
    """What may be the start of a tag."""

    def split(self, piece: str) -> Iterator[Text | Reasoning]:
        text, self.held = self.held + piece, ""
        if self.possible and not self.inside:
            if text.lstrip().startswith(_THINK):
                self.inside, text = True, text.lstrip().removeprefix(_THINK)
            elif _THINK.startswith(text.lstrip()):
                self.held, text = text, ""
            else:
                self.possible = False
        if self.inside:
            thought, closed, text = text.partition(_THOUGHT)
            if closed:
                self.inside = self.possible = False
            elif _THOUGHT.startswith(tail := "".join(thought.rpartition("<")[1:])):
                thought, self.held = thought.removesuffix(tail), tail
            if thought:
                yield Reasoning(thought)
        if text:
            yield Text(text)

    def rest(self) -> Iterator[Text | Reasoning]:
        if self.held:
            yield Reasoning(self.held) if self.inside else Text(self.held)


@dataclass
class _Reply:
    thoughts: _Thoughts
    calls: ToolDeltas = field(default_factory=ToolDeltas)
    reason: str = ""
    input_tokens: int = 0
    output_tokens: int = 0

    def take(self, event: Json) -> Iterator[Item]:
        if usage := event.get("usage"):
            self.input_tokens = int(usage.get("prompt_tokens") or 0)
            self.output_tokens = int(usage.get("completion_tokens") or 0)
        for choice in event.get("choices") or ():
            self.reason = choice.get("finish_reason") or self.reason
            delta = choice.get("delta") or {}
            yield from _logprobs(choice.get("logprobs") or {})
            if thought := delta.get("reasoning_content") or delta.get("reasoning"):
                yield Reasoning(str(thought))
            if text := delta.get("content") or delta.get("refusal") or choice.get("text"):
                yield from self.thoughts.split(text)
            for call in delta.get("tool_calls") or ():
                yield from self.calls.take(call)

    def end(self) -> Iterator[Item]:
        """Servers have many words for a natural end, and some say `stop` after a call."""
        yield from self.thoughts.rest()
        tokens = self.input_tokens, self.output_tokens
        if self.reason == "length":
            yield from self.calls.ready(cut=True)
            yield Finish("length", *tokens)
        else:
            yield from self.calls.ready(ended=True)
            yield Finish("tool_calls" if self.calls.begun else "stop", *tokens)


def _logprobs(given: Json) -> Iterator[Logprob]:
    yield from map(_logprob, given.get("content") or ())
    if tokens := given.get("tokens"):  # the form of /v1/completions
        tops = given.get("top_logprobs") or [None] * len(tokens)
        for token, logprob, top in zip(tokens, given["token_logprobs"], tops, strict=True):
            others = sorted((top or {}).items(), key=lambda pair: -pair[1])
            ranked = tuple(Logprob(text.encode(), float(value)) for text, value in others)
            yield Logprob(token.encode(), float(logprob), ranked)


def _logprob(entry: Json) -> Logprob:
    token = bytes(entry.get("bytes") or entry["token"].encode())
    top = tuple(map(_logprob, entry.get("top_logprobs") or ()))
    return Logprob(token, float(entry["logprob"]), top)
