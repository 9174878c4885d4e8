"""A server's deltas of tool calls may interleave. Ours come one call after another."""

import json
import secrets
from collections.abc import Iterator
from dataclasses import dataclass, field

from corestage_shared.engines.chat_request import Json
from corestage_stages import ToolCall


@dataclass
class _Call:
    index: int | None
    id: str
    name: str
    arguments: str = ""
    given: int = 0
    """How many characters of the arguments have been passed on."""

    @property
    def whole(self) -> bool:
        try:
            return self.arguments.rstrip().endswith("}") and json.loads(self.arguments) is not None
        except ValueError:
            return False

    def piece(self, more: bool) -> ToolCall:
        if not (more or self.arguments.strip()):
            self.arguments += "{}"
        start, self.given = self.given, len(self.arguments)
        return ToolCall(self.id, self.name, self.arguments[start:], more)


@dataclass
class ToolDeltas:
    begun: list[_Call] = field(default_factory=list)
    ended: int = 0
    """How many of them have been passed on whole."""

    def take(self, delta: Json) -> Iterator[ToolCall]:
        """Some servers give no ids, and some give every call the same index or none."""
        function, index, id = delta.get("function") or {}, delta.get("index"), delta.get("id")
        call = next((call for call in reversed(self.begun) if call.index == index), None)
        if not call or (function.get("name") and id and id != call.id):
            call = _Call(index, str(id or f"call_{secrets.token_hex(12)}"), str(function["name"]))
            self.begun.append(call)
        call.arguments += function.get("arguments") or ""
        yield from self.ready()

    def ready(self, *, ended: bool = False, cut: bool = False) -> Iterator[ToolCall]:
        """The reply may have `ended`, or have been `cut` short, perhaps inside a call."""
        for call in self.begun[self.ended :]:
            if not (ended or ((cut or call is not self.begun[-1]) and call.whole)):
                if cut or call.given < len(call.arguments):
                    yield call.piece(more=True)
                return
            self.ended += 1
            yield call.piece(more=False)
