"""Build a response of the Responses API from a chat stage's items, and tell of each change."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from uuid import uuid4

from corestage.gateways.openai.generation import Json, logprob_json
from corestage_stages import Finish, Item, Logprob, Reasoning, Text, ToolCall

# For each kind of item: how its id begins, and the name of its events.
_KINDS = {
    Text: ("msg", "output_text"),
    Reasoning: ("rs", "reasoning_text"),
    ToolCall: ("fc", "function_call_arguments"),
}


@dataclass
class _Output:
    """An item of the response that is being written."""

    first: Text | Reasoning | ToolCall
    id: str
    pieces: list[str] = field(default_factory=list)
    logprobs: list[Json] = field(default_factory=list)

    @property
    def name(self) -> str:
        return _KINDS[type(self.first)][1]

    def part(self) -> Json:
        part = {"type": self.name, "text": "".join(self.pieces)}
        if isinstance(self.first, Text):
            return part | {"annotations": [], "logprobs": list(self.logprobs)}
        return part

    def json(self, status: str) -> Json:
        item = {"id": self.id, "status": status}
        if isinstance(call := self.first, ToolCall):
            called = {"call_id": call.id, "name": call.name, "arguments": "".join(self.pieces)}
            return item | {"type": "function_call"} | called
        content = [self.part()] if self.pieces else []
        if isinstance(self.first, Reasoning):
            return item | {"type": "reasoning", "summary": [], "content": content}
        return item | {"type": "message", "role": "assistant", "content": content}


class ResponseEvents:
    def __init__(self, fields: Json) -> None:
        self._fields = fields | {"object": "response", "status": "in_progress", "store": False}
        self._done: list[Json] = []
        self._open: _Output | None = None
        self._logprobs: list[Json] = []  # of tokens whose text is still to come
        self._numbers, self._thoughts = count(), 0
        self.begun = False

    def snapshot(self) -> Json:
        return self._fields | {"output": list(self._done)}

    def add(self, item: Item) -> list[Json]:
        """The events that it causes."""
        events = []
        if not self.begun:
            self.begun = True
            events += [self._event(n, response=self.snapshot()) for n in ("created", "in_progress")]
        match item:
            case Logprob():
                self._logprobs.append(logprob_json(item))
            case Text() | Reasoning() | ToolCall():
                events += self._extend(item)
            case Finish():
                events += self._finish(item)
        return events

    def fail(self, message: str) -> Json:
        self._fields |= {"status": "failed", "error": {"code": "server_error", "message": message}}
        return self._event("failed", response=self.snapshot())

    def _extend(self, item: Text | Reasoning | ToolCall) -> Iterator[Json]:
        if not self._open or type(item) is not type(self._open.first):
            yield from self._close("completed")
            self._open = _Output(item, f"{_KINDS[type(item)][0]}_{uuid4().hex}")
            yield self._item_event("added", self._open.json("in_progress"))
            if not isinstance(item, ToolCall):
                yield self._part_event(self._open, "content_part.added", part=self._open.part())
        output, logprobs, self._logprobs = self._open, self._logprobs, []
        output.pieces.append(delta := item.arguments if isinstance(item, ToolCall) else item.text)
        output.logprobs += logprobs
        self._thoughts += isinstance(item, Reasoning)
        more = {"logprobs": logprobs} if isinstance(item, Text) else {}
        yield self._part_event(output, f"{output.name}.delta", delta=delta, **more)
        if isinstance(item, ToolCall) and not item.more:
            yield from self._close("completed")

    def _close(self, status: str) -> Iterator[Json]:
        if not (output := self._open):
            return
        done, text = f"{output.name}.done", "".join(output.pieces)
        if isinstance(output.first, ToolCall):
            yield self._part_event(output, done, arguments=text, name=output.first.name)
        else:
            more = {"logprobs": output.logprobs} if isinstance(output.first, Text) else {}
            yield self._part_event(output, done, text=text, **more)
            yield self._part_event(output, "content_part.done", part=output.part())
        yield self._item_event("done", item := output.json(status))
        self._done.append(item)
        self._open = None

    def _finish(self, finish: Finish) -> Iterator[Json]:
        status = "incomplete" if finish.reason == "length" else "completed"
        if not self._open and not self._done:  # clients expect a message, even an empty one
            yield from self._extend(Text(""))
        yield from self._close(status)
        read, made = finish.input_tokens, finish.output_tokens
        self._fields |= {
            "status": status,
            "incomplete_details": {"reason": "max_output_tokens"}
            if status != "completed"
            else None,
            "usage": {
                "input_tokens": read,
                "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                "output_tokens": made,
                "output_tokens_details": {"reasoning_tokens": min(made, self._thoughts)},
                "total_tokens": read + made,
            },
        }
        yield self._event(status, response=self.snapshot())

    def _item_event(self, change: str, item: Json) -> Json:
        return self._event(f"output_item.{change}", output_index=len(self._done), item=item)

    def _part_event(self, output: _Output, event: str, /, **fields: object) -> Json:
        place: Json = {"item_id": output.id, "output_index": len(self._done)}
        if not isinstance(output.first, ToolCall):
            place["content_index"] = 0
        return self._event(event, **place, **fields)

    def _event(self, event: str, /, **fields: object) -> Json:
        return {"type": f"response.{event}", "sequence_number": next(self._numbers), **fields}
