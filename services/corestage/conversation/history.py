"""What has been said, and as much of it as fits in the chat model's context."""

import secrets
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile

from corestage.conversation.playback import Playback
from corestage.wire.limits import MAX_HISTORY_CHARACTERS, MAX_HISTORY_ENTRIES
from corestage_stages import InvalidRequest, Message, not_found

_ROLES = ("system", "user", "assistant", "tool")
_FRAMING = 16  # bytes' worth of tokens that a chat template puts around a message
# Chat templates want the user to speak first, and each call to have a result.
_OPENING = Message("user", "Hello.")
_NO_RESULT = "There is no result yet."


@dataclass(eq=False)
class Entry:
    message: Message
    id: str = field(default_factory=lambda: f"item_{secrets.token_hex(12)}")
    spoken: bool = False
    turn: int = 0
    """Of a reply."""
    playback: Playback | None = None
    """Of a spoken reply."""
    dropped: bool = False
    """It is left out of prompts, to make room."""

    @property
    def said(self) -> Message:
        """Without the words that nobody heard, or calls that were cut short."""
        content = self.playback.kept if self.playback else self.message.content.strip()
        calls = tuple(call for call in self.message.tool_calls if not call.more)
        return replace(self.message, content=content, tool_calls=calls)


class History:
    def __init__(self, room: int, entries: Iterable[Entry] = ()) -> None:
        self.room = room
        """In tokens."""
        self.entries = list(entries)
        self._tokens_per_byte = 1.0  # the most there can be, until the model has told us
        self._prompt_bytes = 0

    @property
    def last(self) -> Entry | None:
        return self.entries[-1] if self.entries else None

    @property
    def unanswered(self) -> bool:
        said = (entry.said for entry in reversed(self.entries))
        roles = (m.role for m in said if m.role != "system" and (m.content or m.tool_calls))
        return next(roles, "") in ("user", "tool")

    def find(self, id: str) -> Entry | None:
        return next((entry for entry in self.entries if entry.id == id), None)

    def before(self, entry: Entry) -> Entry | None:
        at = self.entries.index(entry) if entry in self.entries else 0
        return self.entries[at - 1] if at else None

    def check(self, message: Message) -> None:
        """Refuse a client's message that no prompt could hold."""
        if message.role not in _ROLES:
            raise not_found("role", message.role, _ROLES)
        calls = [call.id for entry in self.entries for call in entry.message.tool_calls]
        if message.role == "tool" and message.tool_call_id not in calls:
            raise InvalidRequest(f"tool call {message.tool_call_id[:100]!r} not found")
        if message.tool_calls and message.role != "assistant":
            raise InvalidRequest("only the assistant's messages can have tool calls")

    def add(self, entry: Entry) -> None:
        self.insert(entry, self.last)

    def insert(self, entry: Entry, after: Entry | None) -> None:
        """None stands for the start, and an entry that has been removed for the end."""
        entries = self.entries
        at = entries.index(after) + 1 if after in entries else len(entries)
        entries.insert(at if after else 0, entry)
        size = sum(kept.message.characters + len(kept.id) for kept in entries)
        while len(entries) > MAX_HISTORY_ENTRIES or size > MAX_HISTORY_CHARACTERS:
            oldest = entries.pop(min(len(self._instructions), len(entries) - 1))
            size -= oldest.message.characters + len(oldest.id)

    def prompt(self, system: str = "", question: str = "") -> list[Message]:
        """With any `question` that is not in the history yet.

        `system` is the chat stage's own prompt, which it leaves out if the messages have one.
        """
        instructions = [entry.said.content for entry in self._instructions]
        entries = [entry for entry in self.entries[len(instructions) :] if not entry.dropped]
        if question:
            entries.append(Entry(Message("user", question)))
        self._make_room(entries)
        messages = list(_with_results([entry.said for entry in entries if not entry.dropped]))
        if not messages or messages[0].role != "user":
            messages.insert(0, _OPENING)
        messages = [self._clipped(message) for message in messages]
        self._prompt_bytes = sum(map(_bytes, messages))
        if instructions:
            messages.insert(0, Message("system", "\n\n".join([system, *instructions]).strip()))
        return messages

    def measured(self, tokens: int) -> None:
        """The model has counted so many in the last `prompt`."""
        if tokens:
            self._tokens_per_byte = min(1.0, tokens / self._prompt_bytes)

    @property
    def _instructions(self) -> list[Entry]:
        return list(takewhile(lambda entry: entry.message.role == "system", self.entries))

    def _make_room(self, entries: Sequence[Entry]) -> None:
        """When it overflows, half goes at once, so that later turns share a prefix again."""
        tokens = [self._tokens_per_byte * _bytes(entry.said) for entry in entries]
        if sum(tokens) <= self.room:
            return
        first = 0
        for at, entry in enumerate(entries):
            if entry.message.role == "user" and entry.message.content:
                first = at
                if sum(tokens[at:]) <= self.room / 2:
                    break
        for entry in entries[:first]:
            entry.dropped = True

    def _clipped(self, message: Message) -> Message:
        end = message.content.encode()[-4 * self.room :]
        return replace(message, content=end.decode(errors="ignore"))


def _bytes(message: Message) -> int:
    calls = "".join(call.name + call.arguments for call in message.tool_calls)
    return len((message.content + calls).encode()) + _FRAMING


def _with_results(messages: Sequence[Message]) -> Iterator[Message]:
    """Each call's result comes straight after it, however late it was given."""
    results = {message.tool_call_id: message for message in messages if message.role == "tool"}
    for message in _alternating(messages):
        yield message
        for call in message.tool_calls:
            yield results.get(call.id) or Message("tool", _NO_RESULT, tool_call_id=call.id)


def _alternating(messages: Sequence[Message]) -> list[Message]:
    """Without results. Chat templates want roles to alternate, so a run of one becomes one."""
    merged: list[Message] = []
    role = ""
    for message in messages:
        if message.role == "tool":
            role = "tool" if merged and merged[-1].tool_calls else role
        elif message.content or message.tool_calls:
            if message.role == role:
                last = merged.pop()
                content = f"{last.content} {message.content}".strip()
                message = Message(role, content, last.tool_calls + message.tool_calls)
            merged.append(message)
            role = message.role
    return merged
