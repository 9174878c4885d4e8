"""The forms in which callers give input: strings, paths, OpenAI's messages, and items."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from io import BytesIO
from typing import Any, TypeAlias

from corestage.client.calls import File, is_file, recording
from corestage.client.speaker import spoken_by_the_clock
from corestage.records.events import Event, TalkInput
from corestage_stages import Audio, InvalidRequest, Item, Message, Text, ToolCall

ChatInput: TypeAlias = Message | Mapping[str, Any]
RunInput: TypeAlias = str | os.PathLike[str] | Item | Mapping[str, Any]
ConversationInput: TypeAlias = File | TalkInput | Mapping[str, Any]


def names_file(call: str, given: object) -> bool:
    """Where a call takes text, a string is text, and an open file is its lines."""
    if call in ("Transcribe", "Talk"):
        return is_file(given)
    return call == "Run" and isinstance(given, os.PathLike)


def items(call: str, inputs: Any) -> Iterator[Item | Event]:
    """For one input, or an iterable of them."""
    alone = isinstance(inputs, str | Mapping | Item) or names_file(call, inputs)
    for given in [inputs] if alone else inputs:
        if not names_file(call, given):
            yield as_item(given)
        elif call == "Talk":  # turns are found by their pauses, so it is spoken in real time
            yield from spoken_by_the_clock(sound_of(given))
        else:
            yield from recording(given)


def as_item(given: str | Mapping[str, Any] | Item | Event | None) -> Item | Event:
    """None, which chat streams give between pieces, is no text."""
    if isinstance(given, Mapping):
        return _message(given)
    return Text(given or "") if given is None or isinstance(given, str) else given


def sound_of(file: File) -> Iterator[Audio]:
    from corestage.media.audio_files import read_audio  # slow to import

    with ExitStack() as cleanup:
        if isinstance(file, str | os.PathLike):
            file = cleanup.enter_context(open(file, "rb"))
        decoded = read_audio(BytesIO(file) if isinstance(file, bytes) else file)
        yield from (item for item in decoded if isinstance(item, Audio))


def _message(given: Mapping[str, Any]) -> Message:
    if not isinstance(role := given.get("role"), str) or not given.keys() & {
        "content",
        "tool_calls",
    }:
        raise InvalidRequest(f"a message needs a role and content, and this has {list(given)}")
    content = given.get("content") or ""
    return Message(
        "system" if role == "developer" else role,
        "\n".join(map(_text, content if isinstance(content, list) else [content])),
        tuple(map(_tool_call, given.get("tool_calls") or ())),
        given.get("tool_call_id") or "",
    )


def _text(part: object) -> str:
    match part:
        case str(text) | {"type": "text", "text": str(text)}:
            return text
    raise InvalidRequest('content must be a string, or a list of parts of the type "text"')


def _tool_call(given: object) -> ToolCall:
    match given:
        case ToolCall():
            return given
        case {"id": str(id), "function": {"name": str(name), "arguments": str(arguments)}}:
            return ToolCall(id, name, arguments)
    raise InvalidRequest("a tool call needs an id, and a function's name and arguments as strings")
