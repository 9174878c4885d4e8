"""A chat model that needs no weights. It notes each prompt, and replies as it is told to.

With tools on offer it says `preamble`, and calls each tool that the last message names, or the one
that `tool_choice` demands. After their results it says `reply`, and then the results.
"""

import json
import time
from itertools import takewhile
from uuid import uuid4

from corestage_stages import (
    Description,
    Finish,
    GeneratorStage,
    InvalidRequest,
    Message,
    Reasoning,
    StageType,
    Text,
    ToolCall,
    hookimpl,
)

CONTEXT = 200  # tokens, each of which is a word


class Chatter(GeneratorStage):
    def __init__(self, spec):
        self.model = spec.model

    def describe(self):
        return Description(context_tokens=CONTEXT)

    async def run(self, request, context):
        options = request.options
        messages = [
            item if isinstance(item, Message) else Message("user", item.text)
            async for item in context.inputs
        ]
        if (system := options.get("system")) and messages[0].role != "system":
            messages.insert(0, Message("system", system))
        if prompts := options.get("prompts"):
            with open(prompts, "a") as file:
                print(json.dumps(list(map(noted, messages))), file=file)
        if (tokens := sum(1 + len(m.content.split()) for m in messages)) > CONTEXT:
            raise InvalidRequest("the prompt is too long")
        if thought := options.get("thought"):
            yield Reasoning(thought)
        called = chosen_tools(options, messages[-1]) if messages else []
        results = [m.content for m in takewhile(lambda m: m.role == "tool", reversed(messages))]
        reply = " ".join([options.get("reply", self.model), *reversed(results)])
        words = (options.get("preamble", "") if called else reply).split()
        for count, word in enumerate(words):
            if count == request.integer("max_tokens", CONTEXT, 1, CONTEXT):
                yield Finish("length", tokens, count)
                return
            time.sleep(request.number("word_seconds", 0, 0, 10))
            yield Text(f"{word} ")
        for name in called:
            call, arguments = f"call_{uuid4().hex[:9]}", options.get("arguments", "{}")
            yield ToolCall(call, name, arguments[:1], more=True)
            yield ToolCall(call, name, arguments[1:])
        yield Finish("tool_calls" if called else "stop", tokens, len(words) + len(called))


def noted(message):
    """Its role and content, and then any calls or the id of the call that it answers."""
    calls = [(call.id, call.name, call.arguments) for call in message.tool_calls]
    return [message.role, message.content, *filter(None, [calls, message.tool_call_id])]


def chosen_tools(options, last):
    tools, choice = json.loads(options.get("tools", "[]")), options.get("tool_choice", "auto")
    names = [tool.get("function", tool)["name"] for tool in tools]
    if choice in names:
        return [choice]
    named = [name for name in names if name in last.content and last.role == "user"]
    return {"none": [], "auto": named, "required": named or names[:1]}[choice]


@hookimpl
def corestage_stages():
    options = {
        "reply": "the model's name by default",
        "prompts": "a file that lists them",
        "thought": "what it thinks first",
        "preamble": "what it says before a call",
        "arguments": "of each call; {} by default",
        "word_seconds": "how long each word takes",
    }
    usual = ("system", "max_tokens", "tools", "tool_choice", "parallel_tool_calls")
    options |= dict.fromkeys(usual, "as for a real model")
    return [
        StageType(kind="ar", takes=(Message, Text), gives=(Text,), load=Chatter, options=options)
    ]
