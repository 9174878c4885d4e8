"""What a chat stage is asked."""

import json

from corestage_runtime.decoding.lockstep import Script, next_input
from corestage_stages import Inbox, InvalidRequest, Message, Request, Text

MAX_TOKENS = 1024
_CHARACTERS_PER_TOKEN = 16  # far more than any real text has, so past it we need not tokenize
_MOST_STOPS = 16
_LONGEST_STOP = 256


def parse_stops(option: str) -> list[str]:
    try:
        listed = json.loads(option)
    except ValueError:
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
    turns: list[tuple[str, list[str]]] = []
    size, in_text = 0, False
    while (item := (yield from next_input(inputs))) is not None:
        role, text = (item.role, item.content) if isinstance(item, Message) else ("user", item.text)
        if not (in_text and isinstance(item, Text)):
            turns.append((role, []))
        turns[-1][1].append(text)
        size, in_text = size + len(text) + 1, isinstance(item, Text)
        if size > _CHARACTERS_PER_TOKEN * context_tokens:
            raise InvalidRequest(f"the prompt is far past the context of {context_tokens} tokens")
    messages = [Message(role, "".join(pieces)) for role, pieces in turns]
    if not any(message.content.strip() for message in messages):
        raise InvalidRequest("there is nothing to answer: the prompt is empty")
    if (system := request.options.get("system")) and messages[0].role != "system":
        messages.insert(0, Message("system", system))
    return messages
