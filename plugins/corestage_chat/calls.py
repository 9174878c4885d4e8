"""Read calls out of text that a call format's grammar has shaped."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from uuid import uuid4

from corestage_chat.call_formats import CallFormat
from corestage_shared.chat.options import Tool
from corestage_stages import ToolCall


class CallReader:
    def __init__(self, call_format: CallFormat, tools: Sequence[Tool]) -> None:
        self._name = call_format.name_pattern(tools)
        self._between = ""  # the text since the last call's arguments
        self._call: ToolCall | None = None
        self._depth, self._quoted, self._escaped = 0, False, False

    def read(self, text: str) -> Iterator[ToolCall]:
        """A piece as soon as a call has its name, and then one for each part of its arguments."""
        while text:
            if not self._call:
                self._between += text
                if not (named := self._name.search(self._between)):
                    return
                text, self._between = self._between[named.end() :], ""
                self._call = ToolCall(f"call_{uuid4().hex[:24]}", named[1])
            end = self._end_of_arguments(text)
            yield replace(self._call, arguments=text[:end], more=end is None)
            if end is None:
                return
            self._call, text = None, text[end:]

    def _end_of_arguments(self, text: str) -> int | None:
        for at, character in enumerate(text, 1):
            if self._escaped:
                self._escaped = False
            elif character == "\\":
                self._escaped = True
            elif character == '"':
                self._quoted = not self._quoted
            elif character in "{}" and not self._quoted:
                self._depth += 1 if character == "{" else -1
                if not self._depth:
                    return at
        return None
