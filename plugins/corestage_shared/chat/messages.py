"""What a chat stage is asked."""

import json
from itertools import groupby
from typing import Any

from corestage_runtime import Script, next_input
from corestage_stages import Inbox, InvalidRequest, Message, Request, Text

MAX_TOKENS = 1024
_CHARACTERS_PER_TOKEN = 16  # far more than any real text has, so past it we need not tokenize
_IN_PROMPT = ("tools", "response_format", "chat_template_kwargs")
_MOST_STOPS = 16
_LONGEST_STOP = 256


def parse_stops(option: str) -> list[str]:
    try:
        listed = json.loads(option)
    except (ValueError, RecursionError):
        listed = None
    stops = listed if isinstance(listed, list) else [option]
    if len(stops) > _MOST_STOPS or not all(
        isinstance(s, str) and len(s) <= _LONGEST_STOP for s in stops
    ):
        raise InvalidRequest(
            f"stop takes up to {_MOST_STOPS} texts of up to {_LONGEST_STOP} characters"
        )
    return [stop for stop in stops if stop]


def read_messages(request: Request, inputs: Inbox, context_tokens: int) -> Script[list[Message]]:
    """The whole input. A run of plain text is one message from the user."""
    items: list[Any] = []
    size = sum(len(request.options.get(option, "")) for option in _IN_PROMPT)
    while (item := (yield from next_input(inputs))) is not None:
        items.append(item)
        size += item.characters if isinstance(item, Message) else len(item.text) + 1
        if size > _CHARACTERS_PER_TOKEN * context_tokens:
            raise InvalidRequest(f"the prompt is far past the context of {context_tokens} tokens")
    messages: list[Message] = []
    for kind, run in groupby(items, type):
        same = list(run)
        messages += [Message("user", "".join(i.text for i in same))] if kind is Text else same
    if not any(message.content.strip() or message.tool_calls for message in messages):
        raise InvalidRequest("there is nothing to answer: the prompt is empty")
    system = "" if request.flag("raw", default=False) else request.options.get("system")
    if system and messages[0].role != "system":
        messages.insert(0, Message("system", system))
    return messages
