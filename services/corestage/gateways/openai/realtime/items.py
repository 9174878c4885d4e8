"""The protocol's items, which are the entries of a history."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from corestage.conversation.history import Entry, History
from corestage.gateways.http.errors import BadParameter
from corestage.gateways.openai.realtime.outbox import new_id
from corestage.gateways.openai.realtime.shapes import Item, Refusal
from corestage_stages import Message, ToolCall


def entry_of(item: Item) -> Entry:
    """Without the words of any recording in it."""
    if item.type == "function_call" and item.name:
        call = ToolCall(item.call_id or new_id("call"), item.name, item.arguments)
        message = Message("assistant", "", (call,))
    elif item.type == "function_call_output":
        message = Message("tool", item.output, tool_call_id=item.call_id)
    elif item.type == "message" and item.role:
        parts = (part.text or part.transcript for part in item.content)
        message = Message(item.role, "\n".join(filter(None, parts)))
    else:
        raise BadParameter("item", "give a message with a role, a call with a name, or an output")
    return Entry(message, item.id or new_id("item"), spoken=bool(recordings(item)))


def recordings(item: Item) -> list[str]:
    """Those that have no transcript."""
    parts = (part for part in item.content if part.type == "input_audio" and item.role == "user")
    return [part.audio for part in parts if part.audio and not part.transcript]


def context_of(items: Sequence[Item], history: History) -> History:
    """A history for one response, whose items may refer to those of the conversation."""
    if any(map(recordings, items)):
        raise BadParameter("response.input", "add a recording to the conversation, and refer to it")
    entries = (
        find(history, item.id, "invalid_value") if item.type == "item_reference" else entry_of(item)
        for item in items
    )
    return History(history.room, (replace(entry, dropped=False) for entry in entries))


def find(history: History, id: str, code: str) -> Entry:
    if not (entry := history.find(id)):
        raise Refusal(code, f"the conversation has no item {id!r}", "item_id")
    return entry


def described(entry: Entry, status: str = "completed") -> dict[str, Any]:
    message = entry.message
    item = {"id": entry.id, "object": "realtime.item", "status": status}
    if message.role == "tool":
        output = {"call_id": message.tool_call_id, "output": message.content}
        return item | {"type": "function_call_output"} | output
    if message.tool_calls:
        (call,) = message.tool_calls
        fields = {"call_id": call.id, "name": call.name, "arguments": call.arguments}
        return item | {"type": "function_call"} | fields
    text = entry.playback.kept if entry.playback else message.content
    return item | {"type": "message", "role": message.role, "content": [content(entry, text)]}


def content(entry: Entry, text: str) -> dict[str, Any]:
    side = "output" if entry.message.role == "assistant" else "input"
    if entry.spoken:
        return {"type": f"{side}_audio", "transcript": text}
    return {"type": f"{side}_text", "text": text}


def previous_id(history: History, entry: Entry) -> str | None:
    before = history.before(entry)
    return before.id if before else None
